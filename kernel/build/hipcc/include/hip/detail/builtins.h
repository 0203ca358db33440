/* clang's builtins for AMD's instructions, by which libraries work across a wavefront. */
#pragma once

__HALOSCOPE_DEVICE __haloscope_word __lanemask_eq() { return 1ull << __lane_id(); }
__HALOSCOPE_DEVICE __haloscope_word __lanemask_lt() { return __lanemask_eq() - 1; }
__HALOSCOPE_DEVICE __haloscope_word __lanemask_gt() {
  return ~(2 * __lanemask_eq() - 1) & ~0ull >> (64 - warpSize);
}

/* `otherwise` if there is no such lane, or it takes no part. */
__HALOSCOPE_DEVICE int __haloscope_lane_or(int value, int lane, int otherwise) {
  __haloscope_word marked = __haloscope_from_lane(1ull << 32 | (unsigned)value, lane);
  return lane >= 0 && lane < warpSize && marked ? (int)marked : otherwise;
}

__HALOSCOPE_DEVICE int __haloscope_swizzle(int value, unsigned pattern) {
  unsigned lane = __lane_id();
  unsigned in_quad = (lane & ~3) | (pattern >> 2 * (lane & 3) & 3);
  unsigned in_half = (lane & 32) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
  return __haloscope_from_lane(value, pattern & 0x8000 ? in_quad : in_half);
}

/* The lane that a data-parallel primitive reads, or -1. A row is 16 lanes. */
__HALOSCOPE_DEVICE int __haloscope_dpp_source(int lane, int control) {
  int row = lane & ~15, at = lane & 15, by = control & 15;
  /* clang-format off */
  return control < 0x100 ? (lane & ~3) | (control >> 2 * (lane & 3) & 3)
       : control < 0x110 ? (at + by < 16 ? lane + by : -1)
       : control < 0x120 ? (at >= by ? lane - by : -1)
       : control < 0x130 ? row | ((at - by) & 15)
       : control == 0x130 ? lane + 1
       : control == 0x134 ? (lane + 1) % warpSize
       : control == 0x138 ? lane - 1
       : control == 0x13c ? (lane + warpSize - 1) % warpSize
       : control == 0x140 ? lane ^ 15
       : control == 0x141 ? lane ^ 7
       : control == 0x142 ? row - 1
       : control == 0x143 ? (lane >= 32 ? 31 : -1)
       : control < 0x160 ? row | by
       : lane ^ by;
  /* clang-format on */
}

__HALOSCOPE_DEVICE int __haloscope_dpp(int old, int value, int control, int rows, int banks,
                                       bool gives_zero) {
  int lane = __lane_id();
  int got = __haloscope_lane_or(value, __haloscope_dpp_source(lane, control), gives_zero ? 0 : old);
  return rows >> lane / 16 & banks >> lane / 4 % 4 & 1 ? got : old;
}
__HALOSCOPE_DEVICE int __haloscope_move_dpp(int value, int control, int rows, int banks,
                                            bool gives_zero) {
  return __haloscope_dpp(value, value, control, rows, banks, gives_zero);
}

/* Each lane sends. Of those that name this one, the highest wins. */
__HALOSCOPE_DEVICE int __haloscope_permute(int address, int value) {
  __haloscope_word senders = __ballot(1);
  for (unsigned bit = 1; bit < warpSize; bit *= 2) {
    __haloscope_word with_bit = __ballot(address / 4 & bit);
    senders &= __lane_id() & bit ? with_bit : ~with_bit;
  }
  return __haloscope_lane_or(value, 63 - __clzll(senders), 0);
}

/* clang-format off */
__HALOSCOPE_GIVES(int, __haloscope_pull(int address, int value), __haloscope_from_lane(value, address / 4))
__HALOSCOPE_GIVES(int, __haloscope_first_lane(int value), __haloscope_from_lane(value, __ffsll(__ballot(1)) - 1))
__HALOSCOPE_GIVES(unsigned, __haloscope_below_low(unsigned mask, unsigned base), __popc(mask & __lanemask_lt()) + base)
__HALOSCOPE_GIVES(unsigned, __haloscope_below_high(unsigned mask, unsigned base), __popc(mask & __lanemask_lt() >> 32) + base)
__HALOSCOPE_GIVES(unsigned, __haloscope_width(), warpSize)

#define __builtin_amdgcn_ds_swizzle __haloscope_swizzle
#define __builtin_amdgcn_ds_permute __haloscope_permute
#define __builtin_amdgcn_ds_bpermute __haloscope_pull
#define __builtin_amdgcn_update_dpp __haloscope_dpp
#define __builtin_amdgcn_mov_dpp __haloscope_move_dpp
#define __builtin_amdgcn_readlane __haloscope_from_lane<int>
#define __builtin_amdgcn_readfirstlane __haloscope_first_lane
#define __builtin_amdgcn_ballot_w64 __ballot
#define __builtin_amdgcn_ballot_w32 __ballot
#define __builtin_amdgcn_read_exec __activemask
#define __builtin_amdgcn_mbcnt_lo __haloscope_below_low
#define __builtin_amdgcn_mbcnt_hi __haloscope_below_high
#define __builtin_amdgcn_wavefrontsize __haloscope_width
#define __builtin_amdgcn_wave_barrier __syncwarp
#define __builtin_amdgcn_s_barrier __syncthreads
#define __builtin_amdgcn_fence(...) __threadfence()
#define __builtin_amdgcn_s_waitcnt(counters) __threadfence()
#define __builtin_amdgcn_atomic_inc32(address, limit, ...) atomicInc((unsigned *)(address), limit)
#define __builtin_amdgcn_atomic_dec32(address, limit, ...) atomicDec((unsigned *)(address), limit)
/* clang-format on */
