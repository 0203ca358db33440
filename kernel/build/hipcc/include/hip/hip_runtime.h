/* HIP on Haloscope's virtual GPU. */
#pragma once
#include <hip/hip_runtime_api.h>

#ifdef __HIP__
/* The device's overloads come first, so that the standard headers bring them into std. */
#include <hip/detail/maths.h>

#include <hip/detail/atomics.h>
#include <hip/detail/device.h>
#include <hip/detail/spellings.h>
#include <hip/detail/wavefront.h>

#include <hip/detail/builtins.h>

/* Programs come to rely on what ROCm's header happens to include. */
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <string>

#define __HALOSCOPE_LAUNCH(kernel, grid, block, shared_bytes, stream, ...)                         \
  do {                                                                                             \
    kernel<<<(grid), (block), (shared_bytes), (stream)>>>(__VA_ARGS__);                            \
  } while (0)
#define hipLaunchKernelGGL(kernel, ...) __HALOSCOPE_LAUNCH((kernel), __VA_ARGS__)
#else
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#endif
