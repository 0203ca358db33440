// Each thread reads its neighbour's cell, so the result depends on how the threads take turns.
#include <cstdio>
#include <hip/hip_runtime.h>

__global__ void shift(double *u, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  double left = u[i > 0 ? i - 1 : 0]; // READ
  u[i] = left + 1;                    // WRITE
  if (i == n)
    u[i + 1] = 0; // BEYOND
}

int main(int argc, char **) {
  const int n = 256;
  double *u, host[n];
  hipMalloc(&u, sizeof host);
  hipMemset(u, 0, sizeof host);
  for (int step = 0; step < 3; step++) {
    shift<<<2, 128>>>(u, argc > 1 && step == 1 ? n - 1 : n);
    hipMemcpy(host, u, sizeof host, hipMemcpyDeviceToHost);
  }
  printf("%g\n", host[200]); // PRINT
}
