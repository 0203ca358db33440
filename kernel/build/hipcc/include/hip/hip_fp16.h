/* IEEE's 16-bit floats. */
#pragma once
#include <hip/detail/short_floats.h>

struct __half_raw {
  unsigned short x;
};

struct __half {
  __HALOSCOPE_SHORT_MEMBERS(__half, 10, __x, )
  __HALOSCOPE_BOTH constexpr __half(__half_raw raw) : __x(raw.x) {}
  __HALOSCOPE_BOTH operator __half_raw() const { return {__x}; }
};
__HALOSCOPE_SHORT_FUNCTIONS(__half, half)

typedef __half half;
typedef __half2 half2;
