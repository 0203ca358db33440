// Smooths a parabola with a three-point mean, on an OpenMP device.
// Usage: smooth_omp [points]

#include <stdio.h>
#include <stdlib.h>

static void smooth(const double *rough, double *even, int n) {
#pragma omp target teams distribute parallel for map(to : rough[0 : n]) map(from : even[0 : n])
  for (int i = 0; i < n; i++) {
    int left = i > 0 ? i - 1 : i, right = i < n - 1 ? i + 1 : i;
    even[i] = (rough[left] + rough[i] + rough[right]) / 3;
  }
}

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 1000;
  double *rough = calloc(n, sizeof *rough);
  double *even = calloc(n, sizeof *even);
  for (int i = 0; i < n; i++)
    rough[i] = (double)i * i;

#pragma omp target data map(to : rough[0 : n]) map(alloc : even[0 : n])
  {
    smooth(rough, even, n);
  }

  printf("middle of %d points: %.4f\n", n, even[n / 2]);
  free(rough);
  free(even);
  return 0;
}
