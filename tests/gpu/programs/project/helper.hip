#include <hip/hip_runtime.h>

__device__ int offset = 10;

__device__ int mirrored(int value) {
  __shared__ int cells[1024];
  cells[threadIdx.x] = value;
  __syncthreads();
  return cells[blockDim.x - 1 - threadIdx.x];
}
