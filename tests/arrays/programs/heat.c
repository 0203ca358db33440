// Diffusion in an insulated box, in strips along y, with two buffers that swap.
// Arguments: columns, rows, steps, and a fault that strikes at step 4.
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AT(i, j) ((i) + 1 + ((j) + 1) * (size_t)(nx + 2))

static void exchange(double *u, int nx, int ny, int rank, int size) {
  int down = rank > 0 ? rank - 1 : MPI_PROC_NULL, up = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
  memcpy(&u[AT(0, -1)], &u[AT(0, 0)], nx * sizeof *u);
  memcpy(&u[AT(0, ny)], &u[AT(0, ny - 1)], nx * sizeof *u);
  MPI_Sendrecv(&u[AT(0, ny - 1)], nx, MPI_DOUBLE, up, 0, &u[AT(0, -1)], nx, MPI_DOUBLE, down, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&u[AT(0, 0)], nx, MPI_DOUBLE, down, 0, &u[AT(0, ny)], nx, MPI_DOUBLE, up, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int j = -1; j <= ny; j++) {
    u[AT(-1, j)] = u[AT(0, j)];
    u[AT(nx, j)] = u[AT(nx - 1, j)];
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int nx = atoi(argv[1]), rows = atoi(argv[2]), steps = atoi(argv[3]);
  const char *fault = argc > 4 ? argv[4] : "";
  const int bottom = rows * rank / size, ny = rows * (rank + 1) / size - bottom;
  const double area = 1.0 / nx / rows;
  double *u = calloc(AT(-1, ny + 1), sizeof *u), *next = calloc(AT(-1, ny + 1), sizeof *u);
  for (int j = 0; j < ny; j++)
    for (int i = 0; i < nx; i++)
      u[AT(i, j)] = 2 + cos(M_PI * (i + 0.5) / nx) * cos(M_PI * (bottom + j + 0.5) / rows);

  for (int step = 1; step <= steps; step++) {
    if (step == 4 && rank == size - 1 && strcmp(fault, "nan") == 0)
      u[AT(3, 1)] = NAN;
    if (step == 4 && rank == size - 1 && strcmp(fault, "spike") == 0)
      u[AT(3, 1)] = -5;
    exchange(u, nx, ny, rank, size);
    if (step == 4 && rank == 2 && strcmp(fault, "ghost") == 0)
      u[AT(5, -1)] = 0;
    double local = 0, total; // exchanged
    for (int j = 0; j < ny; j++)
      for (int i = 0; i < nx; i++) {
        double around = u[AT(i - 1, j)] + u[AT(i + 1, j)] + u[AT(i, j - 1)];
        next[AT(i, j)] = 0.2 * (u[AT(i, j)] + around + u[AT(i, j + 1)]);
        local += next[AT(i, j)] * area;
      }
    double *old = u;
    u = next;
    next = old;
    MPI_Reduce(&local, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
      printf("step %d heat %.12e\n", step, total);
  }
  free(u);
  free(next);
  MPI_Finalize();
}
