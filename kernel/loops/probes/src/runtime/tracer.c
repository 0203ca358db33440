/* Linked in, in place of ThreadSanitizer's library: finds memory that two iterations of one loop
 * touch, at least one of them writing.
 *
 * The loop runs under its OpenMP directive on one thread, so every pair of iterations is compared,
 * whatever the schedule. What the directive makes private lies in frames below the one that opened
 * the parallel region, or is allocated after that, and is passed over.
 *
 * The record has a line `race ADDRESS WRITES ADDRESS WRITES` for each pair of instructions, and
 * ends with `done CALLS PAIRS`, where PAIRS counts iterations that had one before them. */
#define _GNU_SOURCE
#include "image.h"
#include "record.h"
#include <dlfcn.h>

enum { PAGE_BITS = 12, BUCKETS = 1 << 18, MOST_RACES = 16, MOST_OWNED = 256 };
/* Set in an instruction's offset for an access that is atomic, or made under a lock. */
static const uint32_t GUARDED = 1u << 31;

struct touch {
  uint32_t iteration, instruction;
};

/* The first reader is enough: it precedes a writer if any does. */
struct cell {
  struct touch write, read;
};

struct page {
  uintptr_t number;
  struct page *next;
  /* A cell stands for 1 << grain bytes, until an access to fewer splits it. */
  unsigned grain;
  struct cell *cells;
};

void *__real_malloc(size_t), *__real_calloc(size_t, size_t), *__real_realloc(void *, size_t);
void *__real_aligned_alloc(size_t, size_t), *__real_memset(void *, int, size_t);
void *__real_memmove(void *, const void *, size_t);
int __real_posix_memalign(void **, size_t, size_t);

static struct page *pages[BUCKETS];
static struct extent owned[MOST_OWNED];
static uint32_t iteration, first_iteration;
static unsigned long calls, pairs;
static int record = -1, races, owned_count;
static pid_t owner;

#define THREAD_LOCAL static __thread __attribute__((tls_model("initial-exec")))
THREAD_LOCAL int is_tracing, is_in_region, locks;
THREAD_LOCAL long depth, region_depth, loop_depth;
THREAD_LOCAL uintptr_t region_frame;

static void give_up(const char *why) {
  dprintf(record, "failed %s\n", why);
  _exit(1);
}

static struct cell *new_cells(unsigned grain) {
  struct cell *cells = __real_calloc(1u << (PAGE_BITS - grain), sizeof *cells);
  if (!cells)
    give_up("there is not enough memory for it");
  return cells;
}

static struct page *page_of(uintptr_t address, unsigned grain) {
  uintptr_t number = address >> PAGE_BITS;
  struct page **bucket = &pages[number % BUCKETS], *page = *bucket;
  while (page && page->number != number)
    page = page->next;
  if (!page) {
    if (!(page = __real_malloc(sizeof *page)))
      give_up("there is not enough memory for it");
    *page = (struct page){number, *bucket, grain, new_cells(grain)};
    *bucket = page;
  } else if (grain < page->grain) {
    struct cell *finer = new_cells(grain);
    for (unsigned i = 0; i < 1u << (PAGE_BITS - grain); i++)
      finer[i] = page->cells[i >> (page->grain - grain)];
    free(page->cells);
    page->cells = finer;
    page->grain = grain;
  }
  return page;
}

static void compare(struct touch earlier, int wrote, uint32_t instruction, int writes) {
  static uint32_t seen[MOST_RACES][2];
  if (earlier.iteration < first_iteration || earlier.iteration == iteration ||
      (earlier.instruction & instruction & GUARDED) || races == MOST_RACES)
    return;
  for (int i = 0; i < races; i++)
    if (seen[i][0] == earlier.instruction && seen[i][1] == instruction)
      return;
  seen[races][0] = earlier.instruction;
  seen[races++][1] = instruction;
  dprintf(record, "race %u %d %u %d\n", earlier.instruction & ~GUARDED, wrote,
          instruction & ~GUARDED, writes);
}

enum action { READ, WRITE, FORGET };

static inline void apply(uintptr_t address, size_t size, enum action action, uint32_t instruction) {
  unsigned grain = (unsigned)__builtin_ctzl(address | size | 8);
  for (uintptr_t end = address + size; address < end;) {
    struct page *page = page_of(address, grain);
    struct cell *cell = &page->cells[(address & ((1u << PAGE_BITS) - 1)) >> page->grain];
    address += 1u << page->grain;
    if (action == FORGET) {
      *cell = (struct cell){{0, 0}, {0, 0}};
      continue;
    }
    compare(cell->write, 1, instruction, action == WRITE);
    if (action == WRITE)
      compare(cell->read, 0, instruction, 1);
    struct touch *own = action == WRITE ? &cell->write : &cell->read;
    /* An unguarded access is kept over a guarded one, as it races with more. */
    if (own->iteration < first_iteration || (own->instruction & ~instruction & GUARDED))
      *own = (struct touch){iteration, instruction};
  }
}

static inline void touch(const volatile void *pointer, size_t size, enum action action,
                         void *caller, int is_atomic) {
  uintptr_t address = (uintptr_t)pointer, from = (uintptr_t)caller - 1;
  if (!is_tracing || (address < region_frame && address >= (uintptr_t)&from))
    return;
  for (int i = 0; i < owned_count; i++)
    if (holds(owned[i], address))
      return;
  uint32_t offset = holds(program_code, from) ? (uint32_t)(from - program_base) : 0;
  apply(address, size, action, offset | (is_atomic || locks ? GUARDED : 0));
}

static void *allocated(void *memory, size_t size) {
  if (memory && is_tracing)
    apply((uintptr_t)memory, (size + 7) & ~(size_t)7, FORGET, 0);
  else if (memory && is_in_region && owned_count < MOST_OWNED)
    owned[owned_count++] = (struct extent){(uintptr_t)memory, (uintptr_t)memory + size};
  return memory;
}

/* The probes in the source. A call from inside the traced loop belongs to that iteration. */

int haloscope_loop_region(int loop, long trips) {
  (void)loop, (void)trips;
  if (!is_tracing) {
    region_frame = (uintptr_t)__builtin_frame_address(0) + 2 * sizeof(void *);
    region_depth = depth;
    is_in_region = 1;
    owned_count = 0;
  }
  return 0;
}

int haloscope_loop_enter(int loop, long trips) {
  (void)loop, (void)trips;
  if (!is_tracing || depth <= loop_depth) {
    is_tracing = 0;
    first_iteration = iteration + 1;
    calls++;
  }
  return 0;
}

int haloscope_loop_step(int loop, long trips) {
  (void)loop, (void)trips;
  if (is_tracing && depth > loop_depth)
    return 0;
  pairs += iteration >= first_iteration;
  if (++iteration == 0)
    give_up("the loop has too many iterations");
  loop_depth = depth;
  is_tracing = 1;
  return 0;
}

__attribute__((constructor)) static void start(void) {
  record = open_record("trace");
  owner = getpid();
  dl_iterate_phdr(note_image, NULL);
}

__attribute__((destructor)) static void finish(void) {
  if (getpid() == owner)
    dprintf(record, "done %lu %lu\n", calls, pairs);
}

/* What the compiler calls. */

#define CALLER __builtin_return_address(0)

void __tsan_init(void) {}
void __tsan_func_entry(void *caller) { (void)caller, depth++; }

void __tsan_func_exit(void) {
  is_tracing &= --depth >= loop_depth;
  is_in_region &= depth > region_depth;
}

#define ACCESS(name, size, action)                                                                 \
  void __tsan_##name##size(void *at) { touch(at, size, action, CALLER, 0); }
#define ACCESSES(size)                                                                             \
  ACCESS(read, size, READ)                                                                         \
  ACCESS(write, size, WRITE)                                                                       \
  ACCESS(unaligned_read, size, READ)                                                               \
  ACCESS(unaligned_write, size, WRITE)
ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)

void __tsan_read_range(void *at, size_t size) { touch(at, size, READ, CALLER, 0); }
void __tsan_write_range(void *at, size_t size) { touch(at, size, WRITE, CALLER, 0); }
void __tsan_vptr_read(void **at) { touch(at, sizeof *at, READ, CALLER, 0); }
void __tsan_vptr_update(void **at) { touch(at, sizeof *at, WRITE, CALLER, 0); }
void __tsan_atomic_thread_fence(void) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(void) {}
void __tsan_ignore_thread_begin(void) {}
void __tsan_ignore_thread_end(void) {}

#define UPDATE(bits, name, builtin)                                                                \
  uint##bits##_t __tsan_atomic##bits##_##name(volatile uint##bits##_t *at, uint##bits##_t value) { \
    touch(at, bits / 8, WRITE, CALLER, 1);                                                         \
    return builtin(at, value, __ATOMIC_SEQ_CST);                                                   \
  }
#define EXCHANGE(bits, name)                                                                       \
  int __tsan_atomic##bits##_compare_exchange_##name(volatile uint##bits##_t *at,                   \
                                                    uint##bits##_t *old, uint##bits##_t value) {   \
    touch(at, bits / 8, WRITE, CALLER, 1);                                                         \
    return __atomic_compare_exchange_n(at, old, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);     \
  }
#define ATOMICS(bits)                                                                              \
  UPDATE(bits, store, __atomic_exchange_n)                                                         \
  UPDATE(bits, exchange, __atomic_exchange_n)                                                      \
  UPDATE(bits, fetch_add, __atomic_fetch_add)                                                      \
  UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                                      \
  UPDATE(bits, fetch_and, __atomic_fetch_and)                                                      \
  UPDATE(bits, fetch_or, __atomic_fetch_or)                                                        \
  UPDATE(bits, fetch_xor, __atomic_fetch_xor)                                                      \
  UPDATE(bits, fetch_nand, __atomic_fetch_nand)                                                    \
  EXCHANGE(bits, strong)                                                                           \
  EXCHANGE(bits, weak)                                                                             \
  uint##bits##_t __tsan_atomic##bits##_load(const volatile uint##bits##_t *at) {                   \
    touch(at, bits / 8, READ, CALLER, 1);                                                          \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                                  \
  }                                                                                                \
  uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(                                       \
      volatile uint##bits##_t *at, uint##bits##_t old, uint##bits##_t value) {                     \
    touch(at, bits / 8, WRITE, CALLER, 1);                                                         \
    return __sync_val_compare_and_swap(at, old, value);                                            \
  }
ATOMICS(8)
ATOMICS(16)
ATOMICS(32)
ATOMICS(64)

/* What the linker sends here in place of the libraries' functions. */

#define COPY(name)                                                                                 \
  void *name(void *to, const void *from, size_t size) {                                            \
    touch(from, size, READ, CALLER, 0);                                                            \
    touch(to, size, WRITE, CALLER, 0);                                                             \
    return __real_memmove(to, from, size);                                                         \
  }
#define FILL(name)                                                                                 \
  void *name(void *to, int value, size_t size) {                                                   \
    touch(to, size, WRITE, CALLER, 0);                                                             \
    return __real_memset(to, value, size);                                                         \
  }
COPY(__wrap_memcpy)
COPY(__wrap_memmove)
COPY(__tsan_memcpy)
COPY(__tsan_memmove)
FILL(__wrap_memset)
FILL(__tsan_memset)

void *__wrap_malloc(size_t size) { return allocated(__real_malloc(size), size); }
void *__wrap_calloc(size_t n, size_t size) { return allocated(__real_calloc(n, size), n * size); }
void *__wrap_realloc(void *old, size_t size) { return allocated(__real_realloc(old, size), size); }

void *__wrap_aligned_alloc(size_t alignment, size_t size) {
  return allocated(__real_aligned_alloc(alignment, size), size);
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t size) {
  int failure = __real_posix_memalign(memory, alignment, size);
  allocated(failure ? NULL : *memory, size);
  return failure;
}

/* Looked up when called, as a program has only some of these libraries. */
#define NEW(name)                                                                                  \
  void *__wrap_##name(size_t size) {                                                               \
    static void *(*real)(size_t);                                                                  \
    real = real ? real : (void *(*)(size_t))dlsym(RTLD_DEFAULT, #name);                            \
    return allocated(real(size), size);                                                            \
  }
NEW(_Znwm)
NEW(_Znam)

#define AROUND(name, effect)                                                                       \
  void __wrap_##name(void *a, void *b, void *c) {                                                  \
    static void (*real)(void *, void *, void *);                                                   \
    real = real ? real : (void (*)(void *, void *, void *))dlsym(RTLD_DEFAULT, #name);             \
    effect;                                                                                        \
    real(a, b, c);                                                                                 \
  }
#define LOCK(take, release) AROUND(take, locks++) AROUND(release, locks--)
#define END(name) AROUND(name, is_tracing &= depth > loop_depth)
LOCK(GOMP_critical_start, GOMP_critical_end)
LOCK(GOMP_critical_name_start, GOMP_critical_name_end)
LOCK(GOMP_atomic_start, GOMP_atomic_end)
LOCK(GOMP_ordered_start, GOMP_ordered_end)
LOCK(__kmpc_critical, __kmpc_end_critical)
LOCK(__kmpc_ordered, __kmpc_end_ordered)
LOCK(omp_set_lock, omp_unset_lock)
LOCK(omp_set_lock_, omp_unset_lock_)
END(GOMP_barrier)
END(GOMP_loop_end)
END(__kmpc_barrier)
