// The argument chooses a way to get the data back, or to fail to.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 100 };

static void square(const double *in, double *out) {
#pragma omp target teams distribute parallel for map(to : in[0 : N]) map(from : out[0 : N]) // inner
  for (int i = 0; i < N; i++) {
    double x = in[i];
    out[i] = x * x; // in the region
  }
}

int main(int argc, char **argv) {
  const char *way = argc > 1 ? argv[1] : "";
  double *a = calloc(N, sizeof *a), *b = calloc(N, sizeof *b), *scratch = calloc(N, sizeof *a);
  for (int i = 0; i < N; i++)
    a[i] = i;

  if (!strcmp(way, "to") || !strcmp(way, "unread")) {
#pragma omp target map(to : a[0 : N], b[0 : N]) // only to
    for (int i = 0; i < N; i++)
      b[i] = a[i] * a[i];
    if (!strcmp(way, "unread"))
      return 0;
  } else if (!strcmp(way, "no-update")) {
#pragma omp target enter data map(alloc : b[0 : N]) // entered
    square(a, b);
  } else if (!strcmp(way, "pointer")) {
#pragma omp target // no map
    for (int i = 0; i < N; i++)
      b[i] = a[i] * a[i];
  } else {
#pragma omp target data map(to : a[0 : N]) map(alloc : b[0 : N], scratch[0 : N]) // outer
    {
      for (int pass = 0; pass < 3; pass++)
        square(a, scratch);
      square(a, b);
#pragma omp target update from(b[0 : N]) // update
    }
    // The host has its own use for the scratch space.
    memset(scratch, 0, N * sizeof *scratch);
    for (int i = 0; i < N; i++)
      scratch[i] += b[i];
  }
  printf("b[9] = %g\n", b[9]); // the read
  return 0;
}
