/* The upper halves of floats, in ROCm's newer and older forms. */
#pragma once
#include <hip/detail/short_floats.h>

struct __hip_bfloat16 {
  __HALOSCOPE_SHORT_MEMBERS(__hip_bfloat16, 7, __x, )
};
__HALOSCOPE_SHORT_FUNCTIONS(__hip_bfloat16, bfloat16)

struct hip_bfloat16 {
  __HALOSCOPE_SHORT_MEMBERS(hip_bfloat16, 7, data, explicit)
};

#ifdef __HIP_PLATFORM_NVIDIA__
typedef __hip_bfloat16 __nv_bfloat16, nv_bfloat16;
typedef __hip_bfloat162 __nv_bfloat162, nv_bfloat162;
#endif
