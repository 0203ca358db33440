/* Halos that are no grid's, on a chain of ranks. The second argument spoils rank 1's pack index. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { ROW = 5, ROWS = 6, CELLS = ROW * ROWS, STEPS = 4 };
static int rank, peers[2], slip;

static void swap(double out[2][ROW], double in[2][ROW]) {
  for (int side = 0; side < 2; side++)
    MPI_Sendrecv(out[side], ROW, MPI_DOUBLE, peers[side], 0, in[!side], ROW, MPI_DOUBLE,
                 peers[!side], 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static double *ones(int count) {
  double *values = malloc(count * sizeof *values);
  for (int i = 0; i < count; i++)
    values[i] = 1;
  return values;
}

/* Each rank numbers its cells in an order of its own, and its ghosts follow them. */
static int number(int i) {
  return i < 0 ? CELLS + ROW + i : i >= CELLS ? i + ROW : (7 * i + rank) % CELLS;
}

static void lists(void) {
  double *x = ones(CELLS + 2 * ROW), out[2][ROW];
  for (int step = 0; step < STEPS; step++) {
    for (int k = 0; k < 2 * ROW; k++)
      out[k / ROW][k % ROW] = x[number(k < ROW ? k + slip : CELLS - 2 * ROW + k)]; /* @lists */
    swap(out, (void *)(x + CELLS));
    for (int i = 0; i < CELLS; i++)
      x[number(i)] = 0.5 * (x[number(i - ROW)] + x[number(i + ROW)]);
  }
  MPI_Barrier(MPI_COMM_WORLD); /* end of lists */
}

/* As the lists, but what is computed from the ghosts is not what is sent. */
static void product(void) {
  double *x = ones(CELLS + 2 * ROW), *y = ones(CELLS), out[2][ROW];
  for (int step = 0; step < STEPS; step++) {
    for (int k = 0; k < 2 * ROW; k++)
      out[k / ROW][k % ROW] = x[k < ROW ? k + slip : CELLS - 2 * ROW + k]; /* @product */
    swap(out, (void *)(x + CELLS + (rank ? 0 : -ROW)));
    for (int i = 0; i < CELLS; i++) {
      double near[] = {x[i < ROW ? CELLS + i : i - ROW],
                       x[i < CELLS - ROW ? i + ROW : i + (rank ? 2 : 1) * ROW]};
      y[i] = (i >= ROW || rank ? near[0] : 0) + near[1];
    }
    for (int i = 0; i < CELLS; i++)
      x[i] += y[i];
  }
  MPI_Barrier(MPI_COMM_WORLD); /* end of product */
}

static double x[CELLS];

static void sums(void) {
  double out[2][ROW], in[2][ROW];
  for (int step = 0; step < STEPS; step++) {
    for (int i = 0; i < CELLS; i++)
      x[i] = 0.5 * step;
    for (int k = 0; k < 2 * ROW; k++)
      out[k / ROW][k % ROW] = x[k < ROW ? k + slip : CELLS - 2 * ROW + k]; /* @sums */
    swap(out, in);
    for (int k = 0; k < 2 * ROW; k++)
      if (peers[k / ROW] != MPI_PROC_NULL)
        x[k < ROW ? k : CELLS - 2 * ROW + k] += in[k / ROW][k % ROW];
  }
  MPI_Barrier(MPI_COMM_WORLD); /* end of sums */
}

/* One block for each column, with ghosts in a buffer of their own, by a neighbourhood collective.
 */
static void blocks(MPI_Comm chain) {
  double *block[ROW], out[2][ROW], in[2][ROW] = {0};
  for (int b = 0; b < ROW; b++)
    block[b] = ones(ROWS);
  for (int step = 0; step < STEPS; step++) {
    for (int k = 0; k < 2 * ROW; k++)
      out[k / ROW][k % ROW] = block[k % ROW][k < ROW ? slip : ROWS - 1]; /* @blocks */
    MPI_Neighbor_alltoall(out, ROW, MPI_DOUBLE, in, ROW, MPI_DOUBLE, chain);
    for (int b = 0; b < ROW; b++)
      for (int j = 0; j < ROWS; j++) {
        double below = j ? block[b][j - 1] : in[0][b];
        double above = j < ROWS - 1 ? block[b][j + 1] : in[1][b];
        block[b][j] = 0.5 * (below + above);
      }
  }
  MPI_Barrier(MPI_COMM_WORLD); /* end of blocks */
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int ranks, is_periodic = 0;
  MPI_Comm chain;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &is_periodic, 0, &chain);
  MPI_Cart_shift(chain, 0, 1, &peers[0], &peers[1]);
  slip = rank == 1 ? atoi(argv[2]) : 0;
  if (!strcmp(argv[1], "lists"))
    lists();
  if (!strcmp(argv[1], "product"))
    product();
  if (!strcmp(argv[1], "sums"))
    sums();
  if (!strcmp(argv[1], "blocks"))
    blocks(chain);
  MPI_Finalize();
}
