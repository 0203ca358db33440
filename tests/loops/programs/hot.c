/* Rank 1 has three times the work of rank 0, and nearly all of it is in one nest. */
#include <mpi.h>
#include <stdio.h>

enum { N = 1000, ROUNDS = 100 };
static double x[N], y[N];

__attribute__((noinline)) static void light(void) {
  for (int i = 0; i < N; i++) // light
    y[i] += 2 * x[i];
}

__attribute__((noinline)) static double heavy(int repeats) {
  double value = 0;
  for (int k = 0; k < repeats; k++) // heavy
    for (int i = 0; i < N; i++)     // chain
      value = value * 0.5 + y[i];
  return value;
}

int main(int argc, char **argv) {
  int rank;
  double value = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  x[argc] = 1;
  for (int round = 0; round < ROUNDS; round++) { // rounds
    light();
    value += heavy(rank == 0 ? 600 : 1800);
  }
  printf("value %g\n", value);
  MPI_Finalize();
  return 0;
}
