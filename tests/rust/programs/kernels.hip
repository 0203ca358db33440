#include <hip/hip_runtime.h>

extern "C" __global__ void scale(double *values, double factor, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count)
    values[i] *= factor; // SCALES
}

extern "C" void launch_scale(double *values, double factor, int count) {
  scale<<<(count + 63) / 64, 64>>>(values, factor, count);
}
