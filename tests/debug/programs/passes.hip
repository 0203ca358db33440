// A kernel that makes one NaN, late. Usage: passes STEPS.
#include <cstdlib>
#include <hip/hip_runtime.h>

const int N = 4096;

__global__ void advance(double *u, int step, int last) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  double gap = step == last && i == 3000 ? 0 : 1;
  u[i] = (u[i] + 1) * gap / gap;
  u[i] += 1; // PASS
}

int main(int, char **argv) {
  double *u;
  (void)hipMalloc(&u, N * sizeof(double));
  (void)hipMemset(u, 0, N * sizeof(double));
  for (int step = 1, last = atoi(argv[1]); step <= last; step++)
    advance<<<N / 256, 256>>>(u, step, last);
  return hipFree(u);
}
