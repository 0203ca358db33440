#include <omp.h>

int main(void) {
  int total = 0;
#pragma omp parallel num_threads(3) reduction(+ : total)
  {
    int me = omp_get_thread_num();
#pragma omp barrier
    total += me; // @last
#pragma omp barrier
  }
  return total - 3;
}
