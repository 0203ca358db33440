// A stand-in for Kokkos on HIP: it launches lambdas, tells a tool its labels, and reduces in
// lockstep.
#pragma once
#include <dlfcn.h>
#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdlib>

namespace Kokkos {
template <class... Arguments> void tell(const char *event, Arguments... arguments) {
  const char *tool = getenv("KOKKOS_TOOLS_LIBS");
  if (void *hook = tool ? dlsym(dlopen(tool, RTLD_NOW), event) : nullptr)
    ((void (*)(Arguments...))hook)(arguments...);
}

constexpr size_t dynamic = -1;
template <class Index, size_t... Known> struct extents {
  Index stored[2];
};
struct layout_left {};
struct layout_right {};

template <class T, class Extents, class Layout> struct mdspan {
  T *handle;
  Extents shape;
  __host__ __device__ T &operator()(int i, int j) const { return handle[at(i, j, Layout())]; }
  __host__ __device__ int at(int i, int j, layout_left) const { return i + shape.stored[0] * j; }
  __host__ __device__ int at(int i, int j, layout_right) const { return i * shape.stored[1] + j; }
};

template <class Layout = layout_left>
struct View : mdspan<double, extents<int, dynamic, dynamic>, Layout> {
  View(const char *label, int rows, int columns) {
    struct Space {
      char name[64];
    };
    const size_t header = 256, bytes = sizeof(double) * rows * columns;
    char *block;
    hipMalloc(&block, header + bytes);
    hipMemset(block, 0, header + bytes);
    tell("kokkosp_allocate_data", Space{"HIP"}, label, block, bytes);
    this->handle = (double *)(block + header);
    this->shape = {rows, columns};
  }
};

template <class Body> __global__ void each(Body body, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count)
    body(i);
}

template <class Body> void parallel_for(const char *label, int count, Body body) {
  uint64_t id;
  tell("kokkosp_begin_parallel_for", label, 0u, &id);
  each<<<(count + 63) / 64, 64>>>(body, count);
  tell("kokkosp_end_parallel_for", id);
}

__device__ inline int half(const unsigned &width) { return width / 2; }

template <class Body, class Join> __global__ void fold(Body body, Join join, double *result) {
  extern __shared__ double parts[];
  parts[threadIdx.x] = body(threadIdx.x);
  for (int step = half(blockDim.x); step > 0; step /= 2)
    if (threadIdx.x < step)
      join(parts[threadIdx.x], parts[threadIdx.x + step]);
  if (threadIdx.x == 0)
    *result = parts[0];
}

template <class Body, class Join> double parallel_reduce(const char *label, Body body, Join join) {
  uint64_t id;
  double *result, copy;
  hipMalloc(&result, sizeof copy);
  tell("kokkosp_begin_parallel_reduce", label, 0u, &id);
  fold<<<1, 32, 32 * sizeof copy>>>(body, join, result);
  tell("kokkosp_end_parallel_reduce", id);
  hipMemcpy(&copy, result, sizeof copy, hipMemcpyDeviceToHost);
  hipFree(result);
  return copy;
}

inline void fence() { hipDeviceSynchronize(); }
} // namespace Kokkos
