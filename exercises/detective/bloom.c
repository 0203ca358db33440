/* An algal bloom in a square lake. Algae feed on a nutrient, shade each other, and are mixed more
 * slowly where they are dense. Nothing enters or leaves, so algae and nutrient add up to a
 * constant.
 *
 * Usage: bloom [CELLS [STEPS]]. The rows are cut among the ranks. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank, ranks, cells, rows, first_row;

/* Rows 0 and rows + 1 are ghosts. */
static int at(int row, int column) { return row * cells + column; }

static void exchange(double *field) {
  int below = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  int above = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
  MPI_Sendrecv(&field[at(rows, 0)], cells, MPI_DOUBLE, above, 0, &field[at(0, 0)], cells,
               MPI_DOUBLE, below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&field[at(1, 0)], cells, MPI_DOUBLE, below, 1, &field[at(rows + 1, 0)], cells,
               MPI_DOUBLE, above, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* Over the whole lake. Every rank gets it. */
static double mean(const double *field) {
  double sum = 0;
  for (int i = at(1, 0); i < at(rows + 1, 0); i++)
    sum += field[i];
  if (rank > 0)
    MPI_Send(&sum, 1, MPI_DOUBLE, 0, 2, MPI_COMM_WORLD);
  for (int other = 1; rank == 0 && other < ranks; other++) {
    double part;
    MPI_Recv(&part, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    sum += part;
  }
  MPI_Bcast(&sum, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  return sum / cells / cells;
}

static void seed(double *algae, double *nutrient) {
  for (int row = 1; row <= rows; row++)
    for (int column = 0; column < cells; column++) {
      double x = (column + 0.5) / cells - 0.35, y = (first_row + row - 0.5) / cells - 0.55;
      algae[at(row, column)] = 0.3 * exp(-14 * (x * x + x * y + 2 * y * y));
      nutrient[at(row, column)] = 1 - algae[at(row, column)];
    }
}

static void feed(double *algae, double *nutrient, double light) {
  for (int i = at(1, 0); i < at(rows + 1, 0); i++) {
    double uptake = 0.1 * light * algae[i] * sqrt(nutrient[i]);
    algae[i] += uptake;
    nutrient[i] -= uptake;
  }
}

static void stir(const double *algae, double *mixing) {
  for (int i = at(1, 0); i < at(rows + 1, 0); i++)
    mixing[i] = 0.1 / (1 + 3 * algae[i]);
}

static void mix(const double *algae, const double *mixing, double *next) {
  for (int row = 1; row <= rows; row++)
    for (int column = 0; column < cells; column++) {
      int i = at(row, column);
      double gain = 0;
      if (column > 0)
        gain += (mixing[i] + mixing[i - 1]) * (algae[i - 1] - algae[i]);
      if (column < cells - 1)
        gain += (mixing[i] + mixing[i + 1]) * (algae[i + 1] - algae[i]);
      if (first_row + row > 1)
        gain += (mixing[i] + mixing[i - cells]) * (algae[i - cells] - algae[i]);
      if (first_row + row < cells)
        gain += (mixing[i] + mixing[i + cells]) * (algae[i + cells] - algae[i]);
      next[i] = algae[i] + gain;
    }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  cells = argc > 1 ? atoi(argv[1]) : 32;
  int steps = argc > 2 ? atoi(argv[2]) : 80;
  first_row = rank * cells / ranks;
  rows = (rank + 1) * cells / ranks - first_row;

  double *algae = calloc(at(rows + 2, 0), sizeof(double));
  double *nutrient = calloc(at(rows + 2, 0), sizeof(double));
  double *mixing = calloc(at(rows + 2, 0), sizeof(double));
  double *next = calloc(at(rows + 2, 0), sizeof(double));
  seed(algae, nutrient);
  stir(algae, mixing);
  for (int step = 1; step <= steps; step++) {
    double density = mean(algae);
    feed(algae, nutrient, 1 / (1 + density));
    exchange(algae);
    exchange(mixing);
    stir(algae, mixing);
    mix(algae, mixing, next);
    double *old = algae;
    algae = next;
    next = old;
    if (step % 10 == 0) {
      double grown = mean(algae), left = mean(nutrient);
      if (rank == 0)
        printf("step %3d: algae %.17g, with the nutrient %.9f\n", step, grown, grown + left);
    }
  }
  free(algae);
  free(nutrient);
  free(mixing);
  free(next);
  MPI_Finalize();
}
