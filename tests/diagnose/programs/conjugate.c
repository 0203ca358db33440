/* Conjugate gradients inside each of a few steps, so that reductions feed back and a step is long.
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef REAL
#define REAL double
#define TYPE MPI_DOUBLE
#endif

static int n, left, right;

static REAL dot(const REAL *a, const REAL *b) {
  REAL sum = 0;
  for (int i = 1; i <= n; i++)
    sum += a[i] * b[i];
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, TYPE, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

static void exchange(REAL *p) {
  MPI_Sendrecv(p + n, 1, TYPE, right, 0, p, 1, TYPE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(p + 1, 1, TYPE, left, 1, p + n + 1, 1, TYPE, right, 1, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  int rank, size, total = atoi(argv[1]), iterations = atoi(argv[2]);
  int skipped = argc > 3 ? atoi(argv[3]) : -1;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  n = total / size;
  left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  right = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
  REAL *x = calloc(4 * (n + 2), sizeof *x), *r = x + n + 2, *p = r + n + 2, *q = p + n + 2;
  for (int i = 1; i <= n; i++)
    x[i] = sin(0.37 * (rank * n + i)) + 1e-3 * (rank * n + i);
  for (int step = 0; step < 2; step++) {
    for (int i = 1; i <= n; i++) {
      p[i] = r[i] = x[i];
      x[i] = 0;
    }
    REAL old = dot(r, r);
    for (int k = 0; k < iterations; k++) {
      if (k != skipped)
        exchange(p);
      for (int i = 1; i <= n; i++)
        q[i] = 2.001f * p[i] - p[i - 1] - p[i + 1]; /* USE */
      REAL alpha = old / dot(p, q);
      for (int i = 1; i <= n; i++) {
        x[i] += alpha * p[i];
        r[i] -= alpha * q[i];
      }
      REAL now = dot(r, r);
      for (int i = 1; i <= n; i++)
        p[i] = r[i] + now / old * p[i];
      old = now;
    }
  }
  REAL norm = dot(x, x);
  if (rank == 0)
    printf("%.6e\n", norm);
  free(x);
  MPI_Finalize();
}
