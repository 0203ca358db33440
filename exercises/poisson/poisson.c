/* Poisson's equation on the unit square, by Jacobi's method, with the rows cut among the ranks.
 *
 *     poisson [N [STEPS]]
 *
 * N is the number of interior points a side. It stops when the error is small, or after STEPS. */
#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define TOLERANCE 0.001
#define CHARGE 10.0
/* Rows and columns count from 1; around them is a ring of boundary or ghost points. */
#define AT(i, j) ((i) * (n + 2) + (j))

static void sweep(int rows, int n, double h, const double *restrict f, const double *restrict u,
                  double *restrict next) {
  int i, j;
  double around;

  for (i = 1; i <= rows; i++) {
    for (j = 1; j <= n; j++) {
      around = (u[AT(i - 1, j)] + u[AT(i + 1, j)]) + u[AT(i, j - 1)];
      next[AT(i, j)] = 0.25 * (around + (u[AT(i, j + 1)] + h * h * f[AT(i, j)]));
    }
  }
}

/* The sum of the relative changes, over the points that are not zero. */
static double change(int rows, int n, const double *u, const double *next, long *points) {
  int i, j;
  double sum = 0.0;
  long count = 0;

  for (i = 1; i <= rows; i++) {
    for (j = 1; j <= n; j++) {
      if (next[AT(i, j)] != 0.0) {
        sum += fabs(1.0 - u[AT(i, j)] / next[AT(i, j)]);
        count++;
      }
    }
  }
  *points = count;
  return sum;
}

static void exchange(int rows, int n, double *u, int above, int below) {
  MPI_Sendrecv(&u[AT(1, 1)], n, MPI_DOUBLE, above, 0, &u[AT(rows + 1, 1)], n, MPI_DOUBLE, below, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&u[AT(rows, 1)], n, MPI_DOUBLE, below, 1, &u[AT(0, 1)], n, MPI_DOUBLE, above, 1,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* The front of the solution is made of tiny numbers, which are slow unless they count as zero. */
static void flush_to_zero(void) {
#if defined(__x86_64__)
  _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
#elif defined(__aarch64__)
  unsigned long control;
  __asm__("mrs %0, fpcr" : "=r"(control));
  __asm__("msr fpcr, %0" : : "r"(control | 1ul << 24));
#endif
}

int main(int argc, char **argv) {
  int provided, rank, ranks;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  flush_to_zero();

  const int n = argc > 1 ? atoi(argv[1]) : 240;
  const int most_steps = argc > 2 ? atoi(argv[2]) : INT_MAX;
  if (n < 4 || n < ranks || n > 40000 || most_steps < 1) {
    if (rank == 0)
      fprintf(stderr, "usage: poisson [N [STEPS]], with N from 4 to 40000, and a row a rank\n");
    MPI_Finalize();
    return 2;
  }
  const int before = (int)((long)n * rank / ranks);
  const int rows = (int)((long)n * (rank + 1) / ranks) - before;
  const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;

  const size_t size = (size_t)(rows + 2) * (size_t)(n + 2);
  double *f = calloc(size, sizeof *f), *u = calloc(size, sizeof *u);
  double *next = calloc(size, sizeof *next);
  if (!f || !u || !next) {
    fprintf(stderr, "poisson: out of memory\n");
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  const int plus = 1 + n / 4, minus = 1 + 3 * n / 4;
  if (plus > before && plus <= before + rows)
    f[AT(plus - before, plus)] = CHARGE;
  if (minus > before && minus <= before + rows)
    f[AT(minus - before, minus)] = -CHARGE;

  const double start = MPI_Wtime();
  int step = 0, done = 0;
  while (!done) {
    exchange(rows, n, u, above, below);
    sweep(rows, n, 1.0 / (n + 1), f, u, next);

    long points;
    double own[2], all[2];
    own[0] = change(rows, n, u, next, &points);
    own[1] = (double)points;
    MPI_Allreduce(own, all, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    const double error = all[0] / all[1];

    double *old = u;
    u = next;
    next = old;
    done = ++step == most_steps || error <= TOLERANCE;
    if (rank == 0 && (done || step % 1000 == 0)) {
      printf("step %d: %.0f points, %ld on rank 0, error %g\n", step, all[1], points, error);
      fflush(stdout);
    }
  }
  if (rank == 0)
    printf("%.3f seconds\n", MPI_Wtime() - start);

  free(f);
  free(u);
  free(next);
  MPI_Finalize();
  return 0;
}
