/* Each case misuses a value on the line that is marked with its name, or only seems to. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, zero;

static void unset_local(void) {
  double sum;
  for (int i = 0; i < 3; i++)
    sum += i; /* @unset_local */
}

static void unset_element(void) {
  double *u = malloc(8 * sizeof *u); /* allocation */
  for (int i = 0; i < 7; i++)
    u[i] = i;
  u[0] = 2 * u[7]; /* @unset_element */
}

static void unset_large(void) {
  float *u = malloc(4 << 20);
  u[0] = u[500000] + 1; /* @unset_large */
}

static void unset_copy(void) {
  int table[4], copy[4];
  memcpy(copy, table, sizeof copy);
  int index = copy[2];
  zero = index > 0; /* @unset_copy */
}

static void overflow(void) {
  int cells = 50000 + zero;
  printf("%d\n", cells * cells); /* @overflow */
}

static double twice(double x) { return 2 * x; }

static void printed_nan(void) {
  double u[4] = {4, 3, 2, 1}, total = 0, wasted = sqrt(zero - 1.0);
  for (int step = 0; step < 3; step++)
    for (int i = 0; i < 4; i++)
      u[i] = sqrt(u[i] - 1); /* @printed_nan */
  for (int i = 0; i < 4; i++)
    total += twice(zero ? 0 : u[i]);
  printf("%g\n", total);
}

static void remote_nan(void) {
  double own = (rank - 1.0) / (rank - 1.0), total; /* @remote_nan */
  MPI_Reduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0)
    printf("%g\n", total);
}

static void innocent(void) {
  struct {
    char flag;
    unsigned low : 3;
    double unused, value;
  } first, second;
  first.low = 2;
  first.value = 1;
  second = first;
  double *zeros = malloc(64), *rows[] = {malloc(64)}, ratio = 0.0 / zero, most = -INFINITY;
  FILE *file = fopen("/dev/zero", "r");
  fread(zeros, 8, 8, file);
  MPI_Bcast(zeros, 8, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  explicit_bzero(rows[0], 64);
  unsigned hash = 4000000000u + zero;
  printf("%g %g %u %g\n", second.value + second.low + zeros[3] + rows[0][2],
         isnan(ratio) ? 0 : ratio, hash * hash, most);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#define CASE(name)                                                                                 \
  if (!strcmp(argv[1], #name))                                                                     \
  name()
  CASE(unset_local);
  CASE(unset_element);
  CASE(unset_large);
  CASE(unset_copy);
  CASE(overflow);
  CASE(printed_nan);
  CASE(remote_nan);
  CASE(innocent);
  MPI_Finalize();
}
