/* Barriers, shuffles and votes. */
#pragma once

static constexpr int warpSize = __HALOSCOPE_WAVEFRONT;

/* The driver replaces the first argument by the call's position in the source. */
extern "C" {
__device__ unsigned __haloscope_barrier(unsigned position, unsigned predicate);
__device__ __haloscope_word __haloscope_exchange(unsigned position, __haloscope_word value,
                                                 unsigned source);
}

__HALOSCOPE_DEVICE void __syncthreads() { __haloscope_barrier(0, 0); }
__HALOSCOPE_DEVICE int __syncthreads_count(int predicate) {
  return __haloscope_barrier(0, predicate != 0);
}
__HALOSCOPE_DEVICE int __syncthreads_or(int predicate) {
  return __syncthreads_count(predicate) != 0;
}
__HALOSCOPE_DEVICE int __syncthreads_and(int predicate) { return !__syncthreads_or(!predicate); }

__HALOSCOPE_DEVICE unsigned __haloscope_thread() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
__HALOSCOPE_DEVICE unsigned __lane_id() { return __haloscope_thread() % warpSize; }

/* Source 64 asks for the mask of lanes whose value is not 0. */
__HALOSCOPE_DEVICE __haloscope_word __ballot(int predicate) {
  return __haloscope_exchange(0, predicate != 0, 64);
}
__HALOSCOPE_DEVICE __haloscope_word __ballot64(int predicate) { return __ballot(predicate); }
__HALOSCOPE_DEVICE int __any(int predicate) { return __ballot(predicate) != 0; }
__HALOSCOPE_DEVICE int __all(int predicate) { return !__any(!predicate); }

#ifdef __CUDACC__
typedef unsigned __haloscope_mask;
#else
typedef __haloscope_word __haloscope_mask;
#endif
__HALOSCOPE_DEVICE __haloscope_mask __activemask() { return __ballot(1); }
__HALOSCOPE_DEVICE void __syncwarp(__haloscope_mask = -1) { __ballot(1); }
__HALOSCOPE_DEVICE __haloscope_mask __ballot_sync(__haloscope_mask mask, int predicate) {
  return __ballot(predicate) & mask;
}
__HALOSCOPE_DEVICE int __any_sync(__haloscope_mask mask, int predicate) {
  return __ballot_sync(mask, predicate) != 0;
}
__HALOSCOPE_DEVICE int __all_sync(__haloscope_mask mask, int predicate) {
  return !__any_sync(mask, !predicate);
}

template <class T> __HALOSCOPE_DEVICE T __haloscope_from_lane(T value, unsigned lane) {
  static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
  __haloscope_word bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = __haloscope_exchange(0, bits, lane % warpSize);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

/* `width` cuts the wavefront into groups; `at` is the lane's place in its own. */
#define __HALOSCOPE_SHUFFLE(name, Amount, source)                                                  \
  template <class T> __HALOSCOPE_DEVICE T name(T value, Amount by, int width = warpSize) {         \
    unsigned lane = __lane_id(), at = lane & (width - 1);                                          \
    return __haloscope_from_lane(value, source);                                                   \
  }                                                                                                \
  template <class T>                                                                               \
  __HALOSCOPE_DEVICE T name##_sync(__haloscope_mask, T value, Amount by, int width = warpSize) {   \
    return name(value, by, width);                                                                 \
  }
__HALOSCOPE_SHUFFLE(__shfl, int, lane - at + (by & (width - 1)))
__HALOSCOPE_SHUFFLE(__shfl_up, unsigned, by <= at ? lane - by : lane)
__HALOSCOPE_SHUFFLE(__shfl_down, unsigned, by < width - at ? lane + by : lane)
__HALOSCOPE_SHUFFLE(__shfl_xor, int, (lane ^ by) < lane - at + width ? lane ^ by : lane)

/* Folds `next` over the value of each lane in the mask. */
#define __HALOSCOPE_OVER_LANES(Result, name, start, next)                                          \
  template <class T> __HALOSCOPE_DEVICE Result name(__haloscope_mask mask, T value) {              \
    mask &= __activemask();                                                                        \
    Result so_far = start;                                                                         \
    for (unsigned lane = 0; lane < warpSize; lane++) {                                             \
      T other = __haloscope_from_lane(value, lane);                                                \
      so_far = mask >> lane & 1 ? next : so_far;                                                   \
    }                                                                                              \
    return so_far;                                                                                 \
  }
/* clang-format off */
__HALOSCOPE_OVER_LANES(__haloscope_mask, __match_any_sync, 0,
                       so_far | __haloscope_mask(other == value) << lane)
__HALOSCOPE_OVER_LANES(T, __reduce_add_sync, 0, so_far + other)
__HALOSCOPE_OVER_LANES(T, __reduce_min_sync, value, min(so_far, other))
__HALOSCOPE_OVER_LANES(T, __reduce_max_sync, value, max(so_far, other))
__HALOSCOPE_OVER_LANES(T, __reduce_and_sync, value, so_far & other)
__HALOSCOPE_OVER_LANES(T, __reduce_or_sync, 0, so_far | other)
__HALOSCOPE_OVER_LANES(T, __reduce_xor_sync, 0, so_far ^ other)
/* clang-format on */
