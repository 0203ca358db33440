// Takes as many steps as its argument says, and next to no time of the processor.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifndef SERIAL
#include <mpi.h>
#endif

enum { N = 16, WIDE = 4096 };
static double u[N], *wide;

// Where the test has made a named pipe, this waits for as long as the test likes.
int pass_gate(void) {
  FILE *gate = fopen("gate", "r");
  return gate ? fgetc(gate) + fclose(gate) : 0;
}

static void advance(int n, double *to, const double *from) {
  for (int i = 0; i < n; i++)
    to[i] = from[i] + 1;
}

static void rest(int step) {
  usleep(2000); // resting
  if (step == 3)
    pass_gate(); // at the gate
}

int main(int argc, char **argv) {
  int rank = 0, size = 1;
#ifndef SERIAL
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  // A window takes shared memory of its own.
  MPI_Win window;
  double *shared;
  MPI_Win_allocate(sizeof *shared, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &shared, &window);
#endif
  const int n = N / size, left = rank * n, steps = atoi(argv[1]);
  wide = calloc((size_t)WIDE * WIDE, sizeof *wide);
  for (int step = 1; step <= steps; step++) {
    advance(n, u, u); // each step
    rest(step);       // before resting
#ifndef SERIAL
    MPI_Barrier(MPI_COMM_WORLD);
#endif
  }
  printf("from %d: %g\n", left, u[0]);
  free(wide);
#ifndef SERIAL
  MPI_Win_free(&window);
  MPI_Finalize();
#endif
  return 0;
}
