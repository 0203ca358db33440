/* One program holds many cases, so that it is built once. The first argument names the case. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define CASE(name) {#name, name}
/* More than any library buffers. */
#define LONG_MESSAGE (1 << 20)

struct test_case {
  const char *name;
  void (*run)(void);
};

static int rank, size, is_finalized = 1;

/* A case's name begins with its thread level; "threads" is MPI_THREAD_MULTIPLE. */
static int run_case(int argc, char **argv, const struct test_case *cases) {
  int level = !strncmp(argv[1], "threads", 7)       ? MPI_THREAD_MULTIPLE
              : !strncmp(argv[1], "serialized", 10) ? MPI_THREAD_SERIALIZED
              : !strncmp(argv[1], "funneled", 8)    ? MPI_THREAD_FUNNELED
                                                    : MPI_THREAD_SINGLE;
  MPI_Init_thread(&argc, &argv, level, &level); /* @init */
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  while (strcmp(cases->name, argv[1]))
    cases++;
  cases->run();
  if (is_finalized)
    MPI_Finalize(); /* @finalize */
  return 0;
}
