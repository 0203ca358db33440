/* HIP on a real NVIDIA GPU. The names that follow the usual rule are appended to this file. */
#pragma once
#include <assert.h>
#include <cuda_runtime.h>
#include <stdio.h>
#include <string.h>

#define HIP_SYMBOL(name) name
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#define hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, ...)                         \
  kernel<<<(grid), (block), (shared_bytes), (stream)>>>(__VA_ARGS__)

#define hipDeviceAttribute_t cudaDeviceAttr
#define hipPointerAttribute_t cudaPointerAttributes
#define hipFuncCache_t cudaFuncCache
#define hipLimit_t cudaLimit
#define hipErrorMemoryAllocation cudaErrorMemoryAllocation
#define hipHostFree cudaFreeHost
#define hipHostMallocDefault cudaHostAllocDefault
#define hipHostMallocPortable cudaHostAllocPortable
#define hipHostMallocMapped cudaHostAllocMapped
#define hipHostMallocWriteCombined cudaHostAllocWriteCombined
#define hipHostMallocCoherent 0u
#define hipHostMallocNonCoherent 0u
#define hipInit(flags) cudaFree(0)
#define hipMemcpyHtoD(to, from, bytes) cudaMemcpy(to, from, bytes, cudaMemcpyHostToDevice)
#define hipMemcpyDtoH(to, from, bytes) cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost)
#define hipMemcpyDtoD(to, from, bytes) cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice)

#ifdef __CUDACC__
#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

/* Templates, so that they clash with nothing that a release of CUDA still declares. */
#define __HALOSCOPE_UNMASKED(name)                                                                 \
  template <class... Arguments>                                                                    \
  __device__ inline auto name(Arguments... arguments) -> decltype(name##_sync(0u, arguments...)) { \
    return name##_sync(~0u, arguments...);                                                         \
  }
__HALOSCOPE_UNMASKED(__shfl)
__HALOSCOPE_UNMASKED(__shfl_up)
__HALOSCOPE_UNMASKED(__shfl_down)
__HALOSCOPE_UNMASKED(__shfl_xor)

/* CUDA still declares these three, and cannot compile them for a current device. */
#define __HALOSCOPE_VOTE(Result, name)                                                             \
  __device__ inline Result __haloscope##name(int predicate) {                                      \
    return name##_sync(__activemask(), predicate);                                                 \
  }
__HALOSCOPE_VOTE(unsigned, __ballot)
__HALOSCOPE_VOTE(int, __any)
__HALOSCOPE_VOTE(int, __all)
#define __ballot __haloscope__ballot
#define __any __haloscope__any
#define __all __haloscope__all
#endif

#ifdef __cplusplus
/* A macro that names itself keeps the usual rule away. */
#define hipHostMalloc hipHostMalloc
template <class T> cudaError_t hipHostMalloc(T **pointer, size_t bytes, unsigned flags = 0) {
  return cudaHostAlloc((void **)pointer, bytes, flags);
}

#define hipDeviceProp_t hipDeviceProp_t
struct hipDeviceProp_t : cudaDeviceProp {
  char gcnArchName[256];
};

#define hipGetDeviceProperties hipGetDeviceProperties
inline cudaError_t hipGetDeviceProperties(hipDeviceProp_t *out, int device) {
  cudaError_t error = cudaGetDeviceProperties(out, device);
  if (error == cudaSuccess)
    snprintf(out->gcnArchName, sizeof out->gcnArchName, "sm_%d%d", out->major, out->minor);
  return error;
}
#endif
