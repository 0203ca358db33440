/* HIP on a real NVIDIA GPU. The names that follow the usual rule are appended to this file. */
#pragma once
#include <assert.h>
#include <cuda_runtime.h>
#include <hip/detail/spellings.h>
#include <stdio.h>
#include <string.h>

#define HIP_SYMBOL(name) name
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
#define hipHostMallocNumaUser 0u
#define hipDevice_t int
#define hipDeviceptr_t hipDeviceptr_t
typedef void *hipDeviceptr_t;
#define hipInit(flags) cudaFree(0)
#define hipMemcpyHtoD(to, from, bytes) cudaMemcpy(to, from, bytes, cudaMemcpyHostToDevice)
#define hipMemcpyDtoH(to, from, bytes) cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost)
#define hipMemcpyDtoD(to, from, bytes) cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToDevice)
#define hipMemcpyHtoDAsync(to, from, bytes, stream)                                                \
  cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream)
#define hipMemcpyDtoHAsync(to, from, bytes, stream)                                                \
  cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream)
#define hipMemcpyDtoDAsync(to, from, bytes, stream)                                                \
  cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream)

/* CUDA's runtime lacks these, so they come from the library of calls by name. */
#define hipDeviceGet hipDeviceGet
#define hipDeviceGetName hipDeviceGetName
#define hipDeviceTotalMem hipDeviceTotalMem
#define hipMemcpyWithStream hipMemcpyWithStream
#ifdef __cplusplus
extern "C" {
#endif
cudaError_t hipDeviceGet(int *device, int ordinal);
cudaError_t hipDeviceGetName(char *name, int length, int device);
cudaError_t hipDeviceTotalMem(size_t *bytes, int device);
cudaError_t hipMemcpyWithStream(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                                cudaStream_t stream);
#ifdef __cplusplus
}
#endif

#ifdef __CUDACC__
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
