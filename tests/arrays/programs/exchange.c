// A 2-D field on uneven blocks, periodic in x, with two layers of ghosts.
// The argument names a fault, which strikes rank 1's x- halo.
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { G = 2, NX = 23, NY = 14, STEPS = 5 };

static const char *fault = "";
static int nx, ny, left, bottom;

#define AT(i, j) ((i) + G + ((j) + G) * (nx + 2 * G))

static int planted(const char *name) { return strcmp(fault, name) == 0; }

static void copy(double *u, double *buffer, int i0, int j0, int ni, int nj, int out) {
  for (int j = 0; j < nj; j++)
    for (int i = 0; i < ni; i++) {
      double *cell = &u[AT(i0 + i, j0 + j)], *slot = &buffer[i + j * ni];
      *(out ? slot : cell) = *(out ? cell : slot);
    }
}

static void shift(double *out, double *in, int count, int to, int from, MPI_Comm grid) {
  MPI_Sendrecv(out, count, MPI_DOUBLE, to, 0, in, count, MPI_DOUBLE, from, 0, grid,
               MPI_STATUS_IGNORE);
}

static void exchange(double *u, int step, MPI_Comm grid) {
  double out[G * 32], in[G * 32];
  int rank, west, east, south, north;
  MPI_Comm_rank(grid, &rank);
  MPI_Cart_shift(grid, 1, 1, &west, &east);
  MPI_Cart_shift(grid, 0, 1, &south, &north);

  int edge = nx - G;
  if (east == 1 && planted("shifted"))
    edge--;
  if (east == 1 && planted("opposite-side"))
    edge = 0;
  copy(u, out, edge, 0, G, ny, 1);
  if (east == 1 && planted("transposed"))
    for (int n = 0; n < G * ny; n++)
      out[n] = u[AT(edge + n / ny, n % ny)];
  shift(out, in, G * ny, east, west, grid);
  int skipped = planted("never-written") || (planted("previous-pass") && step == 3);
  if (rank != 1 || !skipped)
    copy(u, in, -G, 0, G, ny, 0);
  copy(u, out, 0, 0, G, ny, 1);
  shift(out, in, G * ny, west, east, grid);
  copy(u, in, nx, 0, G, ny, 0);

  int first = planted("no-corners") ? 0 : -G, width = nx - 2 * first;
  copy(u, out, first, ny - G, width, G, 1);
  shift(out, in, G * width, north, south, grid);
  if (south != MPI_PROC_NULL)
    copy(u, in, first, -G, width, G, 0);
  copy(u, out, first, 0, width, G, 1);
  shift(out, in, G * width, south, north, grid);
  if (north != MPI_PROC_NULL)
    copy(u, in, first, ny, width, G, 0);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int size, rank, dims[2] = {0, 0}, periods[2] = {0, 1}, coords[2];
  MPI_Comm grid;
  fault = argc > 1 ? argv[1] : "";
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Dims_create(size, 2, dims);
  MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 0, &grid);
  MPI_Comm_rank(grid, &rank);
  MPI_Cart_coords(grid, rank, 2, coords);
  left = NX * coords[1] / dims[1];
  bottom = NY * coords[0] / dims[0];
  nx = NX * (coords[1] + 1) / dims[1] - left;
  ny = NY * (coords[0] + 1) / dims[0] - bottom;

  double *u = calloc((nx + 2 * G) * (ny + 2 * G), sizeof *u);
  for (int step = 1; step <= STEPS; step++) {
    for (int j = 0; j < ny; j++)
      for (int i = 0; i < nx; i++)
        u[AT(i, j)] = (left + i) + 100.0 * (bottom + j) + 10000.0 * step;
    exchange(u, step, grid);
    MPI_Barrier(grid); // exchanged
  }
  free(u);
  MPI_Finalize();
}
