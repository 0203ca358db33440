/* Where the program and its MPI library lie in memory. */
#include <link.h>
#include <stdint.h>
#include <string.h>

struct extent {
  uintptr_t start, end;
};

static struct extent program_code, mpi_code[8];
static uintptr_t program_base;
static int mpi_libraries;

static int holds(struct extent extent, uintptr_t address) {
  return address >= extent.start && address < extent.end;
}

static int note_image(struct dl_phdr_info *image, size_t size, void *unused) {
  struct extent code = {0, 0};
  (void)size, (void)unused;
  for (int i = 0; i < image->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &image->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
      code.start = image->dlpi_addr + segment->p_vaddr;
      code.end = code.start + segment->p_memsz;
    }
  }
  if (!program_code.end) {
    program_code = code;
    program_base = image->dlpi_addr;
  } else if (strstr(image->dlpi_name, "/libmpi") && mpi_libraries < 8) {
    mpi_code[mpi_libraries++] = code;
  }
  return 0;
}
