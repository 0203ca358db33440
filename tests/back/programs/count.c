/* Sums over ranks and steps. An argument picks a way to end badly. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static double twice(double x) {
  double y = 2 * x; /* DOUBLING */
  return y;
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char *mode = argc > 1 ? argv[1] : ""; /* FIRST */
  double total = 0, scale = 1, cells[8] = {0};
  for (int step = 1; step <= 10; step++) {
    double mine = scale * twice(step + rank); /* MINE */
    for (int i = 0; i < 8; i++)
      cells[i] = 1.0; /* FLAT */
    int room = 6 - step;
    if (!strcmp(mode, "nan") && rank == 1)
      mine += sqrt(room); /* ROOT */
    double sum;
    MPI_Allreduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* REDUCE */
    total += sum;                                                       /* ADD */
    if (rank == 0)
      printf("step %d: %g\n", step, total);
    if (!strcmp(mode, "crash") && rank == 1) {
      int *place = room ? &room : NULL; /* PLACE */
      *place = 1;                       /* CRASH */
    }
    if (!strcmp(mode, "hang") && step == 6) {
      int tag = rank; /* TAG */
      MPI_Recv(&sum, 1, MPI_DOUBLE, 1 - rank, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
  MPI_Finalize();
  return cells[0] < 0; /* LAST */
}
