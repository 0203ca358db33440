// Misuses the heap as its argument says, on rank 1. With "none" it is correct.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double *kept;

static void lose(void) {
  int *lost = calloc(25, sizeof(int)); // lost
  MPI_Bcast(lost, 25, MPI_INT, 0, MPI_COMM_SELF);
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char *fault = rank == 1 ? argv[1] : "none";
#define IS(name) !strcmp(fault, name)

  kept = calloc(100000, sizeof(double));
  MPI_Allreduce(MPI_IN_PLACE, kept, 100000, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; IS("many") && i < 20000; i++)
    ((void **)kept)[i] = malloc(8);

  int *values = malloc(10 * sizeof(int)); // allocated
  char *name = strdup("abcd");
  for (int i = 0; i < 10 + IS("past"); i++)
    values[i] = i; // filled
  if (IS("before"))
    values[-1] = 7;
  if (IS("byte"))
    name[5] = 'x';
  if (IS("inside"))
    free(values + 2); // inside
  char *old = name;
  name = realloc(name, 100); // moved
  if (IS("stale"))
    putchar(old[0]); // stale
  free(values);      // first free
  if (IS("after"))
    printf("%d\n", values[3]); // after
  for (int i = 0; (IS("twice") || IS("many")) && i < 3; i++)
    free(values); // second free
  if (IS("leak"))
    lose();
  if (IS("wild"))
    *(volatile int *)16 = 1; // wild
  printf("%s\n", name);
  MPI_Finalize();
  if (IS("early"))
    exit(0);
  free(name);
  return 0;
}
