// CUDA as people write it: no header, 32-wide warps, and errors that stay until they are read.
#include <stdio.h>

__constant__ float scale;

static __device__ float2 operator+(float2 a, float2 b) { return make_float2(a.x + b.x, a.y + b.y); }

__global__ void warp_sums(float *out) {
  float sum = (float2{scale, 0} + float2{0, 1}).x * threadIdx.x;
  for (int step = 16; step > 0; step /= 2)
    sum += __shfl_down_sync(0xffffffff, sum, step);
  if (threadIdx.x % 32 == 0)
    out[threadIdx.x / 32] = sum;
}

int main(int argc, char **argv) {
  cudaDeviceProp device;
  float *sums, host[2], two = 2;
  cudaGetDeviceProperties(&device, 0);
  cudaMalloc(&sums, sizeof host);
  cudaMemcpyToSymbol(scale, &two, sizeof two);
  warp_sums<<<1, 4096>>>(sums);
  warp_sums<<<1, 64>>>(sums);
  cudaMemcpy(host, sums, sizeof host, cudaMemcpyDeviceToHost);
  cudaError_t late = cudaGetLastError();
  printf("%d %g %g %d\n", device.warpSize, host[0], host[1], late != cudaSuccess);
  if (argc > 1)
    sums[0] = 0; // host write
  puts(cudaGetErrorName(cudaMalloc(&sums, size_t(1) << 50)));
}
