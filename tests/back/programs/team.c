#include <omp.h>
#include <stdio.h>

int main(void) {
  double u[64] = {0};
  for (int step = 1; step <= 20; step++) {
#pragma omp parallel for schedule(dynamic) num_threads(3)
    for (int i = 0; i < 64; i++)
      u[i] += 1;
#pragma omp parallel for schedule(static) num_threads(4)
    for (int i = 0; i < 64; i++) {
      int thread = omp_get_thread_num();
      u[i] += 0.5 * thread; /* SHARE */
    }
    printf("%g\n", u[40]); /* AFTER */
  }
}
