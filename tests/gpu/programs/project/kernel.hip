#include <hip/hip_runtime.h>

extern __device__ int offset;
__device__ int mirrored(int value);

__global__ void reverse_block(int *values) {
  values[threadIdx.x] = mirrored(values[threadIdx.x]) + offset;
}

void reverse(int *values, int count) {
  reverse_block<<<1, count>>>(values); // launch
}
