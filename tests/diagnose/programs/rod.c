/* A hot spot in a cold rod, so that most cells are alike. Each macro makes one change. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size, steps = argc > 1 ? atoi(argv[1]) : 60, total = argc > 2 ? atoi(argv[2]) : 96;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
#ifdef REFUSES
  if (size < 2)
    MPI_Abort(MPI_COMM_WORLD, 2);
#endif
#ifdef GROWS
  total *= size;
#endif
  int n = total / size, first = rank * n;
  int left = rank > 0 ? rank - 1 : MPI_PROC_NULL,
      right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
  double *u = calloc(n + 2, sizeof *u), *next = calloc(n + 2, sizeof *u);
  FILE *log = rank == 0 ? fopen("log", "a") : NULL;
  srand(rank + 1);
  for (int i = 1; i <= n; i++) {
#if defined RANDOM
    u[i] = rand() / (double)RAND_MAX;
#elif defined BY_RANK
    u[i] = rank;
#elif defined LOCAL
    if (i == total / 3) /* LOCAL */
      u[i] = 100;
#else
    if (first + i == total / 3)
      u[i] = 100;
#endif
  }
  for (int step = 1; step <= steps; step++) {
#ifdef SKIPS
    if (step != SKIPS)
#endif
    {
      MPI_Sendrecv(&u[n], 1, MPI_DOUBLE, right, 0, &u[0], 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD,
                   MPI_STATUS_IGNORE);
      MPI_Sendrecv(&u[1], 1, MPI_DOUBLE, left, 1, &u[n + 1], 1, MPI_DOUBLE, right, 1,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
#ifdef SWEEPS
    for (int i = 1; i <= n; i++)
      u[i] += 0.3 * (u[i - 1] - 2 * u[i] + u[i + 1]);
#else
    for (int i = 1; i <= n; i++) {
      double flow = u[i - 1] - 2 * u[i] + u[i + 1]; /* USE */
      next[i] = u[i] + 0.3 * flow;
    }
    for (int i = 1; i <= n; i++)
      u[i] = next[i];
#endif
#ifdef IDLE
    /* The ghosts are stale here, and it does not matter. */
    next[1] = fmax(u[1], -fabs(u[0]));
#endif
    if (log)
      fprintf(log, "%d\n", step);
  }
  double own = 0, energy;
  for (int i = 1; i <= n; i++)
    own += u[i] * u[i];
  MPI_Reduce(&own, &energy, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  printf("rank %d has %g\n", rank, own);
  if (log) {
    printf("energy %.10g\n", energy);
    fclose(log);
  }
  free(u);
  free(next);
  MPI_Finalize();
}
