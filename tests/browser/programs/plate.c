/* A square field in slabs of rows, with one row of ghosts on each side. Cell (x, y) starts as
 * 10000 y + x, and each step adds 1. Usage: plate CELLS. */
#include <mpi.h>
#include <stdlib.h>

int steps = 5;
struct Mesh {
  int cells, rows;
} mesh;

static void exchange(int rank, int ranks, int n, double u[][n]) {
  int below = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  int above = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
  MPI_Sendrecv(u[mesh.rows], n, MPI_DOUBLE, above, 0, u[0], n, MPI_DOUBLE, below, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  MPI_Sendrecv(u[1], n, MPI_DOUBLE, below, 1, u[mesh.rows + 1], n, MPI_DOUBLE, above, 1,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  int rank, ranks, n = atoi(argv[1]);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  mesh = (struct Mesh){n, n / ranks};
  double(*u)[n] = calloc(mesh.rows + 2, sizeof *u);
  for (int y = 1; y <= mesh.rows; y++)
    for (int x = 0; x < n; x++)
      u[y][x] = 10000.0 * (rank * mesh.rows + y - 1) + x; /* fill */
  for (int step = 0; step < steps; step++) {
    exchange(rank, ranks, n, u);
    MPI_Barrier(MPI_COMM_WORLD); /* exchanged */
    for (int y = 1; y <= mesh.rows; y++)
      for (int x = 0; x < n; x++)
        u[y][x] += 1;
  }
  free(u);
  MPI_Finalize();
}
