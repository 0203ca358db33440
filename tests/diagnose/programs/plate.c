/* Heat in a plate with a conductivity that depends on the temperature. Blocks in two directions,
 * columns sent by a datatype. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int total_x = 26, total_y = 22, nx, ny, pitch, first_x, first_y;
static int west, east, south, north;
static MPI_Comm grid;
static MPI_Datatype column;

static void decompose(void) {
  int size, rank, dims[2] = {0, 0}, periods[2] = {0, 0}, coords[2];
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Dims_create(size, 2, dims);
  MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 0, &grid);
  MPI_Comm_rank(grid, &rank);
  MPI_Cart_coords(grid, rank, 2, coords);
  MPI_Cart_shift(grid, 0, 1, &west, &east);
  MPI_Cart_shift(grid, 1, 1, &south, &north);
  nx = total_x / dims[0];
  ny = total_y / dims[1];
  first_x = coords[0] * nx;
  first_y = coords[1] * ny;
  pitch = nx + 2;
  MPI_Type_vector(ny, 1, pitch, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
}

static void exchange(double *a) {
  MPI_Request r[8];
  MPI_Irecv(&a[pitch + 0], 1, column, west, 1, grid, &r[0]);
  MPI_Irecv(&a[pitch + nx + 1], 1, column, east, 2, grid, &r[1]);
  MPI_Irecv(&a[1], nx, MPI_DOUBLE, south, 3, grid, &r[2]);
  MPI_Irecv(&a[(ny + 1) * pitch + 1], nx, MPI_DOUBLE, north, 4, grid, &r[3]);
  MPI_Isend(&a[pitch + nx], 1, column, east, 1, grid, &r[4]);
  MPI_Isend(&a[pitch + 1], 1, column, west, 2, grid, &r[5]);
  MPI_Isend(&a[ny * pitch + 1], nx, MPI_DOUBLE, north, 3, grid, &r[6]);
  MPI_Isend(&a[pitch + 1], nx, MPI_DOUBLE, south, 4, grid, &r[7]);
  MPI_Waitall(8, r, MPI_STATUSES_IGNORE);
}

static void start(double *u) {
  for (int j = 1; j <= ny; j++) {
    double y = (first_y + j - 0.5) / total_y;
    for (int i = 1; i <= nx; i++) {
      double x = (first_x + i - 0.5) / total_x;
      u[j * pitch + i] = 1.0 + sin(3.0 * x + y) * cos(2.0 * y) + 0.3 * x * y;
    }
  }
}

static double conduct(const double *u, double *k) {
  double own = 0.0, largest;
  for (int j = 1; j <= ny; j++)
    for (int i = 1; i <= nx; i++) {
      k[j * pitch + i] = 0.4 + 0.2 * u[j * pitch + i] * u[j * pitch + i];
      own = fmax(own, k[j * pitch + i]);
    }
  MPI_Allreduce(&own, &largest, 1, MPI_DOUBLE, MPI_MAX, grid);
  return 0.2 / largest;
}

static void advance(const double *u, const double *k, double *next, double dt) {
  double source = 0.0;
  for (int j = 1; j <= ny; j++)
    for (int i = 1; i <= nx; i++) {
      int c = j * pitch + i;
      int across = first_x + i;
      int up = first_y + j;
      double left = (k[c] + k[c - 1]) * (u[c - 1] - u[c]);          /* USES u k */
      double right = (k[c] + k[c + 1]) * (u[c + 1] - u[c]);         /* USES u k */
      double below = (k[c] + k[c - pitch]) * (u[c - pitch] - u[c]); /* USES u k */
      double above = (k[c] + k[c + pitch]) * (u[c + pitch] - u[c]); /* USES u k */
      source = 0.0;
      if (across > 8 && across < 15 && up > 6 && up < 17)
        source = 0.05 * u[c];
      next[c] = u[c] + dt * (0.5 * (left + right + below + above) + source);
    }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int steps = argc > 1 ? atoi(argv[1]) : 12, rank;
  if (argc > 2)
    total_x = total_y = atoi(argv[2]);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  decompose();
  size_t cells = (size_t)pitch * (ny + 2);
  double *u = calloc(cells, 8), *next = calloc(cells, 8), *k = calloc(cells, 8);
  start(u);
  double began = MPI_Wtime();
  for (int step = 1; step <= steps; step++) {
    double dt = conduct(u, k);
    exchange(u);
    exchange(k);
    advance(u, k, next, dt);
    double *old = u;
    u = next;
    next = old;
  }
  double own = 0.0, energy, took = MPI_Wtime() - began, longest;
  for (int j = 1; j <= ny; j++)
    for (int i = 1; i <= nx; i++)
      own += u[j * pitch + i] * u[j * pitch + i];
  MPI_Reduce(&own, &energy, 1, MPI_DOUBLE, MPI_SUM, 0, grid);
  MPI_Reduce(&took, &longest, 1, MPI_DOUBLE, MPI_MAX, 0, grid);
  if (rank == 0)
    printf("result %.10e\n%.1f steps a second\n", energy, steps / longest);
  free(u);
  free(next);
  free(k);
  MPI_Type_free(&column);
  MPI_Finalize();
}
