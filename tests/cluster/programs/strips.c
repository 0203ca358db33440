// A field in strips, a rank to each. Its argument names a bug to plant.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NX = 4, NY = 3 };
double field[NY + 2][NX + 2];

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char *bug = argc > 1 ? argv[1] : "";
  int bottom = rank * NY, last = rank == size - 1;
  int below = rank ? rank - 1 : MPI_PROC_NULL, above = last ? MPI_PROC_NULL : rank + 1;
  for (int y = 1; y <= NY; y++)
    for (int x = 1; x <= NX; x++)
      field[y][x] = bottom + y;

  if (!strcmp(bug, "deadlock"))
    MPI_Recv(field[0], 1, MPI_DOUBLE, (rank + 1) % size, 9, MPI_COMM_WORLD, // waits
             MPI_STATUS_IGNORE);
  if (!strcmp(bug, "quit") && last)
    exit(3);
  if (!strcmp(bug, "crash") && last)
    *(volatile int *)0 = 1; // crashes
  int top = !strcmp(bug, "halo") && rank == 1 ? NY - 1 : NY;
  MPI_Sendrecv(field[top], NX + 2, MPI_DOUBLE, above, 0, field[0], NX + 2, MPI_DOUBLE, below, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(field[1], NX + 2, MPI_DOUBLE, below, 1, field[NY + 1], NX + 2, MPI_DOUBLE, above, 1,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  printf("world of %d\n", size); // exchanged
  MPI_Finalize();
  return 0;
}
