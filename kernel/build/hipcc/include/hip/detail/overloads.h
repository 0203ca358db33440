/* C++ forms of the host's functions, which take typed pointers, variables and kernels. */
#pragma once

#define __HALOSCOPE_TYPED template <class T> __HALOSCOPE_INLINE hipError_t

__HALOSCOPE_TYPED hipMalloc(T **pointer, size_t bytes) {
  return hipMalloc((void **)pointer, bytes);
}
__HALOSCOPE_TYPED hipMallocAsync(T **pointer, size_t bytes, hipStream_t stream) {
  return hipMallocAsync((void **)pointer, bytes, stream);
}
__HALOSCOPE_TYPED hipMallocFromPoolAsync(T **pointer, size_t bytes, hipMemPool_t,
                                         hipStream_t stream) {
  return hipMallocAsync((void **)pointer, bytes, stream);
}
__HALOSCOPE_TYPED hipMallocAsync(T **pointer, size_t bytes, hipMemPool_t, hipStream_t stream) {
  return hipMallocAsync((void **)pointer, bytes, stream);
}
__HALOSCOPE_TYPED hipMallocPitch(T **pointer, size_t *pitch, size_t width, size_t height) {
  return hipMallocPitch((void **)pointer, pitch, width, height);
}
#define __HALOSCOPE_WITH_FLAGS(name, function, usual)                                              \
  __HALOSCOPE_TYPED name(T **pointer, size_t bytes, unsigned flags = usual) {                      \
    return function((void **)pointer, bytes, flags);                                               \
  }
__HALOSCOPE_WITH_FLAGS(hipMallocManaged, hipMallocManaged, hipMemAttachGlobal)
__HALOSCOPE_WITH_FLAGS(hipHostMalloc, hipHostMalloc, 0)
__HALOSCOPE_WITH_FLAGS(hipHostAlloc, hipHostMalloc, 0)
__HALOSCOPE_WITH_FLAGS(hipMallocHost, hipHostMalloc, 0)
__HALOSCOPE_TYPED hipHostGetDevicePointer(T **pointer, void *host_pointer, unsigned flags) {
  return hipHostGetDevicePointer((void **)pointer, host_pointer, flags);
}

__HALOSCOPE_TYPED hipGetSymbolAddress(void **pointer, const T &symbol) {
  return hipGetSymbolAddress(pointer, (const void *)&symbol);
}
__HALOSCOPE_TYPED hipGetSymbolSize(size_t *bytes, const T &symbol) {
  return hipGetSymbolSize(bytes, (const void *)&symbol);
}
__HALOSCOPE_TYPED hipMemcpyToSymbol(const T &symbol, const void *from, size_t bytes,
                                    size_t offset = 0, hipMemcpyKind kind = hipMemcpyHostToDevice) {
  return hipMemcpyToSymbol((const void *)&symbol, from, bytes, offset, kind);
}
__HALOSCOPE_TYPED hipMemcpyFromSymbol(void *to, const T &symbol, size_t bytes, size_t offset = 0,
                                      hipMemcpyKind kind = hipMemcpyDeviceToHost) {
  return hipMemcpyFromSymbol(to, (const void *)&symbol, bytes, offset, kind);
}
__HALOSCOPE_TYPED hipMemcpyToSymbolAsync(const T &symbol, const void *from, size_t bytes,
                                         size_t offset = 0,
                                         hipMemcpyKind kind = hipMemcpyHostToDevice,
                                         hipStream_t stream = 0) {
  return hipMemcpyToSymbolAsync((const void *)&symbol, from, bytes, offset, kind, stream);
}
__HALOSCOPE_TYPED hipMemcpyFromSymbolAsync(void *to, const T &symbol, size_t bytes,
                                           size_t offset = 0,
                                           hipMemcpyKind kind = hipMemcpyDeviceToHost,
                                           hipStream_t stream = 0) {
  return hipMemcpyFromSymbolAsync(to, (const void *)&symbol, bytes, offset, kind, stream);
}

__HALOSCOPE_INLINE hipError_t hipEventCreate(hipEvent_t *event, unsigned flags) {
  return hipEventCreateWithFlags(event, flags);
}

__HALOSCOPE_INLINE hipError_t hipGraphInstantiate(hipGraphExec_t *ready, hipGraph_t graph,
                                                  unsigned long long flags = 0) {
  return hipGraphInstantiateWithFlags(ready, graph, flags);
}

__HALOSCOPE_TYPED hipLaunchKernel(T *kernel, dim3 grid, dim3 block, void **arguments,
                                  size_t shared_bytes = 0, hipStream_t stream = 0) {
  return hipLaunchKernel((const void *)kernel, grid, block, arguments, shared_bytes, stream);
}
__HALOSCOPE_TYPED hipFuncSetCacheConfig(T *kernel, hipFuncCache_t config) {
  return hipFuncSetCacheConfig((const void *)kernel, config);
}
__HALOSCOPE_TYPED hipFuncSetAttribute(T *kernel, hipFuncAttribute attribute, int value) {
  return hipFuncSetAttribute((const void *)kernel, attribute, value);
}
__HALOSCOPE_TYPED hipFuncGetAttributes(hipFuncAttributes *attributes, T *kernel) {
  return hipFuncGetAttributes(attributes, (const void *)kernel);
}
__HALOSCOPE_TYPED hipOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, T *kernel, int threads,
                                                               size_t shared_bytes) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void *)kernel, threads,
                                                      shared_bytes);
}
__HALOSCOPE_TYPED hipOccupancyMaxPotentialBlockSize(int *blocks, int *threads, T *kernel,
                                                    size_t shared_bytes = 0, int most_threads = 0) {
  return hipOccupancyMaxPotentialBlockSize(blocks, threads, (const void *)kernel, shared_bytes,
                                           most_threads);
}

#ifdef __clang__
#define __HALOSCOPE_REFUSE(name, why) hipError_t name(...) __attribute__((error(why)));
__HALOSCOPE_LACKING(__HALOSCOPE_REFUSE)
#endif
