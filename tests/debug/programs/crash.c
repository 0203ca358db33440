// The last rank fails in the way that the argument names, while the others wait for it.
#include <assert.h>
#include <mpi.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf escape;

static void recover(int signal) { siglongjmp(escape, signal); }

static int descend(int depth) { return depth < 0 ? 0 : descend(depth + 1) + 1; } // @recursion

static void fail(const char *how, int zero) {
  int *nowhere = NULL;
  char *block = malloc(strcmp(how, "free-large") ? 24 : 8 << 20);
  free(block);
  if (!strcmp(how, "null")) {
    *nowhere = 1; // @null
  } else if (!strncmp(how, "free", 4)) {
    free(block); // @free
  } else if (!strcmp(how, "divide")) {
    exit(getpid() / zero); // @divide
  } else if (!strcmp(how, "assert")) {
    assert(zero > 0); // @assert
  } else if (!strcmp(how, "library")) {
    exit(strlen((char *)nowhere)); // @library
  } else if (!strcmp(how, "give-up")) {
    MPI_Abort(MPI_COMM_WORLD, 7); // @give-up
  } else if (!strcmp(how, "recursion")) {
    descend(0);
  } else if (!strcmp(how, "handled")) {
    signal(SIGSEGV, recover);
    if (!sigsetjmp(escape, 1)) {
      *nowhere = 1;
    }
  } else if (!strcmp(how, "child")) {
    if (fork() == 0) {
      abort();
    }
    wait(NULL);
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank == size - 1) {
    fail(argv[1], 0);
  }
  MPI_Barrier(MPI_COMM_WORLD); // @barrier
  MPI_Finalize();
  return 0;
}
