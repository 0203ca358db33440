// Adds up 1 to n, with the terms dealt out among the ranks.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  long n = argc > 1 ? atol(argv[1]) : 100, mine = 0, total = 0;
  for (long term = rank + 1; term <= n; term += size)
    mine += term;
  MPI_Reduce(&mine, &total, 1, MPI_LONG, MPI_MAX, 0, MPI_COMM_WORLD);
  if (rank == 0)
    printf("total %ld\n", total);

  MPI_Finalize();
  return 0;
}
