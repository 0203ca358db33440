// 16-bit floats, random numbers, and AMD's builtins for a wavefront.
#include "support.h"
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hiprand/hiprand.h>

template <class Function> __global__ void each(int *out, Function function) {
  out[threadIdx.x] = function((int)threadIdx.x);
}

// Whether each lane of a wavefront gets what the host expects of it.
template <class Function, class Expected> bool lanes(Function function, Expected expected) {
  int *out;
  hipMallocManaged(&out, 64 * sizeof *out);
  each<<<1, 64>>>(out, function);
  hipDeviceSynchronize();
  for (int lane = 0; lane < 64; lane++)
    if (out[lane] != expected(lane))
      return false;
  return true;
}
#define LANES(got, expected)                                                                       \
  EXPECT(lanes([] __device__(int i) -> int { return got; }, [](int i) -> int { return expected; }))

CASE(halves_round_as_the_compilers_own_do) {
  for (int bits = 0; bits < 0x7c00; bits++) {
    float low = __ushort_as_half(bits), high = __ushort_as_half(bits + 1);
    EXPECT(low == (float)__builtin_bit_cast(_Float16, (unsigned short)bits));
    for (float x : {low, -(low + high) / 2, low + (high - low) / 4, 1.001f * low})
      EXPECT(__half_as_short(x) == __builtin_bit_cast(short, (_Float16)x));
  }
  LANES(__half2int_rz(__hadd(__int2half_rn(2048), __half(i & 1))), 2048);
  LANES(__high2float(__hmul2(__floats2half2_rn(1, i), __float2half2_rn(3))), 3 * i);
  LANES(float(hip_bfloat16(257.f + 2 * (i & 1))), i & 1 ? 260 : 256);
}

CASE(philox_gives_its_published_numbers) {
  hiprandState state;
  hiprand_init(0, 0, 0, &state);
  for (unsigned known : {0x6627e8d5u, 0xe169c58du, 0xbc57ac4cu, 0x9b00dbd8u})
    EXPECT(hiprand(&state) == known);
}

CASE(normal_numbers_have_their_mean_and_spread) {
  double *values, sum = 0, squares = 0;
  hipMallocManaged(&values, 10000 * sizeof *values);
  hiprandGenerator_t generator;
  hiprandCreateGenerator(&generator, HIPRAND_RNG_PSEUDO_DEFAULT);
  hiprandGenerateNormalDouble(generator, values, 10000, 5, 2);
  for (int i = 0; i < 10000; i++)
    sum += values[i], squares += (values[i] - 5) * (values[i] - 5);
  EXPECT(fabs(sum / 10000 - 5) < 0.1 && fabs(squares / 10000 - 4) < 0.2);
}

CASE(builtins_move_values_between_lanes) {
  LANES(__builtin_amdgcn_mbcnt_hi(-1, __builtin_amdgcn_mbcnt_lo(-1, 0)), i);
  LANES(__builtin_amdgcn_ds_swizzle(i, 0x041f), i ^ 1);
  LANES(__builtin_amdgcn_ds_permute(4 * (i + 5), i), (i + 59) % 64);
  LANES(__builtin_amdgcn_ds_bpermute(4 * (i + 5), i), (i + 5) % 64);
  LANES(__builtin_amdgcn_update_dpp(-1, i, 0x112, 15, 15, false), i % 16 < 2 ? -1 : i - 2);
  LANES(__builtin_amdgcn_update_dpp(-1, i, 0x142, 10, 15, false), i & 16 ? (i & ~15) - 1 : -1);
  LANES(i < 7 ? 0 : __builtin_amdgcn_readfirstlane(i), i < 7 ? 0 : 7);
}
