#include <hip/hip_runtime.h>

#include <cstdio>

__device__ float weigh(float x, float a) {
  return a * x; // @weigh
}

__global__ void scale(int n, float a, float *z) {
  __shared__ float tile[256];
  int i = blockIdx.x * blockDim.x + threadIdx.x; // @index
  tile[threadIdx.x] = i;
  __syncthreads();
  if (i < n) {
    float x = tile[threadIdx.x]; // @load
    z[i] = weigh(x, a);          // @store
  }
}

int main() {
  const int n = 1024;
  float *z, host[n], sum = 0;
  (void)hipMalloc(&z, sizeof host);
  scale<<<5, 256>>>(n, 2, z);                                   // @launch
  (void)hipMemcpy(host, z, sizeof host, hipMemcpyDeviceToHost); // @copy
  for (float value : host) {
    sum += value;
  }
  printf("sum %.0f\n", sum);
  (void)hipFree(z);
}
