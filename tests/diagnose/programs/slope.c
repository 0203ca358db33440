/* The derivative of a linear field, one weight at a time, so that many operations look alike. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 32, WIDTH = 24, DEPTH = 2, FACE = DEPTH * WIDTH };

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int rows = ROWS / size, first = rank * rows, cells = rows * WIDTH;
  double weights[2 * DEPTH + 1] = {0}, *weight = weights + DEPTH;
  for (int d = 1; d <= DEPTH; d++) {
    weight[d] = 1.0 / (2.0 * d * DEPTH);
    weight[-d] = -(1.0 / (2.0 * d * DEPTH));
  }
  double *u = (double *)calloc(cells + 2 * FACE, 8) + FACE, *slope = calloc(cells, 8);
  double *up = calloc(FACE, 8), *down = calloc(FACE, 8), *in = calloc(FACE, 8);
  for (int c = 0; c < cells; c++)
    u[c] = 1.0 * (c % WIDTH) + 1.0 * (first + c / WIDTH);
  for (int step = 0; step < 6; step++) {
    if (rank < size - 1) {
      for (int c = 0; c < FACE; c++)
        up[c] = u[cells - FACE + c];
      MPI_Send(up, FACE, MPI_DOUBLE, rank + 1, 0, MPI_COMM_WORLD); /* UP */
      MPI_Recv(in, FACE, MPI_DOUBLE, rank + 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      for (int c = 0; c < FACE; c++)
        u[cells + c] = in[c];
    }
    if (rank > 0) {
      for (int c = 0; c < FACE; c++)
        down[c] = u[c];
      MPI_Recv(in, FACE, MPI_DOUBLE, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      MPI_Send(down, FACE, MPI_DOUBLE, rank - 1, 1, MPI_COMM_WORLD);
      for (int c = 0; c < FACE; c++)
        u[c - FACE] = in[c];
    }
    for (int c = rank == 0 ? FACE : 0; c < cells - (rank == size - 1 ? FACE : 0); c++)
      for (int d = -DEPTH; d <= DEPTH; d++)
        slope[c] += weight[d] * u[c + d * WIDTH];
    for (int c = 0; c < cells; c++)
      u[c] += 1.0;
  }
  double own = 0, total;
  for (int c = 0; c < cells; c++)
    own += slope[c];
  MPI_Reduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0)
    printf("total %.6f\n", total);
  MPI_Finalize();
}
