/* Where code runs and variables live. To a compiler for the host alone they mean nothing. */
#pragma once
/* Without this, rocThrust takes the qualifiers for its own and removes them. */
#define HIP_INCLUDE_HIP_AMD_DETAIL_HOST_DEFINES_H

#ifdef __HIP__
#define __HALOSCOPE_SPACE(...) __attribute__((__VA_ARGS__))
#else
#define __HALOSCOPE_SPACE(...)
#endif

#define __host__ __HALOSCOPE_SPACE(host)
#define __device__ __HALOSCOPE_SPACE(device)
#define __global__ __HALOSCOPE_SPACE(global)
#define __shared__ __HALOSCOPE_SPACE(shared)
#define __constant__ __HALOSCOPE_SPACE(constant)
#define __managed__ __HALOSCOPE_SPACE(managed)
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __forceinline__ inline __attribute__((always_inline))
#define __HALOSCOPE_FIRST(first, ...) first
#define __launch_bounds__(...)                                                                     \
  __HALOSCOPE_SPACE(amdgpu_flat_work_group_size(1, __HALOSCOPE_FIRST(__VA_ARGS__, 0)))

/* Our functions vanish into their callers, so steps and findings stay on the user's line. */
#ifdef __clang__
#define __HALOSCOPE_INLINE inline __attribute__((always_inline, nodebug))
#else
#define __HALOSCOPE_INLINE inline __attribute__((always_inline, artificial))
#endif
#define __HALOSCOPE_DEVICE static __device__ __HALOSCOPE_INLINE
#define __HALOSCOPE_BOTH __host__ __device__ __HALOSCOPE_INLINE
