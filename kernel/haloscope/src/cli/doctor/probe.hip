// The program of `haloscope doctor --gpu`. Its argument is a mistake to make.
#include <hip/hip_runtime.h>

#include <stdio.h>
#include <string.h>

__global__ void square(int *values) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  values[i] = i * i; // in the kernel
}

int main(int argc, char **argv) {
  const char *mistake = argc > 1 ? argv[1] : "";
  int *values, copy[8] = {};
  hipError_t status = hipMalloc(&values, sizeof copy);
  if (status != hipSuccess) {
    fprintf(stderr, "hipMalloc: %s\n", hipGetErrorString(status));
    return 1;
  }
  int threads = !strcmp(mistake, "big-block") ? 4096 : !strcmp(mistake, "overrun") ? 5 : 4;
  square<<<2, threads>>>(values); // the launch
  (void)hipMemcpy(copy, values, sizeof copy, hipMemcpyDeviceToHost);
  int sum = 0; // after the kernel
  for (int value : copy)
    sum += value;
  printf("sum %d\n", sum);
  (void)hipFree(values);
}
