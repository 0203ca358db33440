/* A thread's indices, the C library of a kernel, and operations on bits. */
#pragma once
#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Plain variables, so that a debugger can read them. The driver gives them their storage. */
#ifdef __HIP_DEVICE_COMPILE__
#define __HALOSCOPE_INDEX __device__ __attribute__((used))
#else
#define __HALOSCOPE_INDEX extern __device__
#endif
__HALOSCOPE_INDEX uint3 threadIdx, blockIdx;
__HALOSCOPE_INDEX dim3 blockDim, gridDim;

extern "C" {
__device__ int printf(const char *format, ...);
__device__ __attribute__((noreturn)) void
__haloscope_assert(const char *condition, const char *file, unsigned line, const char *function);
__device__ long long __haloscope_clock();
__device__ void __haloscope_fence();
}

__HALOSCOPE_DEVICE __attribute__((noreturn)) void
__assert_fail(const char *condition, const char *file, unsigned line, const char *function) {
  __haloscope_assert(condition, file, line, function);
}
__HALOSCOPE_DEVICE void __trap() { __builtin_trap(); }
__HALOSCOPE_DEVICE void *memcpy(void *to, const void *from, size_t bytes) {
  return __builtin_memcpy(to, from, bytes);
}
__HALOSCOPE_DEVICE void *memset(void *to, int byte, size_t bytes) {
  return __builtin_memset(to, byte, bytes);
}
__HALOSCOPE_DEVICE long long clock64() { return __haloscope_clock(); }
__HALOSCOPE_DEVICE long long wall_clock64() { return __haloscope_clock(); }
__HALOSCOPE_DEVICE clock_t clock() { return __haloscope_clock(); }
__HALOSCOPE_DEVICE void __nanosleep(unsigned) {}
__HALOSCOPE_DEVICE void __threadfence_block() { __haloscope_fence(); }
__HALOSCOPE_DEVICE void __threadfence() { __haloscope_fence(); }
__HALOSCOPE_DEVICE void __threadfence_system() { __haloscope_fence(); }
template <class T> __HALOSCOPE_DEVICE T __ldg(const T *address) { return *address; }

/* clang-format off */
#define __HALOSCOPE_GIVES(Result, signature, ...) \
  __HALOSCOPE_DEVICE Result signature { return __VA_ARGS__; }
typedef unsigned long long __haloscope_word;
__HALOSCOPE_GIVES(unsigned, __popc(unsigned x), __builtin_popcount(x))
__HALOSCOPE_GIVES(unsigned, __popcll(__haloscope_word x), __builtin_popcountll(x))
__HALOSCOPE_GIVES(int, __clz(int x), x ? __builtin_clz(x) : 32)
__HALOSCOPE_GIVES(int, __clzll(long long x), x ? __builtin_clzll(x) : 64)
__HALOSCOPE_GIVES(int, __ffs(int x), __builtin_ffs(x))
__HALOSCOPE_GIVES(int, __ffsll(long long x), __builtin_ffsll(x))
__HALOSCOPE_GIVES(unsigned, __brev(unsigned x), __builtin_bitreverse32(x))
__HALOSCOPE_GIVES(__haloscope_word, __brevll(__haloscope_word x), __builtin_bitreverse64(x))
__HALOSCOPE_GIVES(unsigned, __umul24(unsigned a, unsigned b), (a & 0xffffff) * (b & 0xffffff))
__HALOSCOPE_GIVES(int, __mul24(int a, int b), (long long)(a << 8 >> 8) * (b << 8 >> 8))
__HALOSCOPE_GIVES(int, __mulhi(int a, int b), (long long)a * b >> 32)
__HALOSCOPE_GIVES(unsigned, __umulhi(unsigned a, unsigned b), (__haloscope_word)a * b >> 32)
__HALOSCOPE_GIVES(long long, __mul64hi(long long a, long long b), (__int128)a * b >> 64)
__HALOSCOPE_GIVES(__haloscope_word, __umul64hi(__haloscope_word a, __haloscope_word b),
                  (unsigned __int128)a * b >> 64)
__HALOSCOPE_GIVES(unsigned, __sad(int a, int b, unsigned c), c + max(a, b) - min(a, b))
__HALOSCOPE_GIVES(unsigned, __usad(unsigned a, unsigned b, unsigned c), (a > b ? a - b : b - a) + c)
__HALOSCOPE_GIVES(unsigned, __funnelshift_l(unsigned low, unsigned high, unsigned by),
                  ((__haloscope_word)high << 32 | low) << (by & 31) >> 32)
__HALOSCOPE_GIVES(unsigned, __funnelshift_r(unsigned low, unsigned high, unsigned by),
                  ((__haloscope_word)high << 32 | low) >> (by & 31))
__HALOSCOPE_GIVES(int, __float_as_int(float x), __builtin_bit_cast(int, x))
__HALOSCOPE_GIVES(unsigned, __float_as_uint(float x), __builtin_bit_cast(unsigned, x))
__HALOSCOPE_GIVES(float, __int_as_float(int x), __builtin_bit_cast(float, x))
__HALOSCOPE_GIVES(float, __uint_as_float(unsigned x), __builtin_bit_cast(float, x))
__HALOSCOPE_GIVES(long long, __double_as_longlong(double x), __builtin_bit_cast(long long, x))
__HALOSCOPE_GIVES(double, __longlong_as_double(long long x), __builtin_bit_cast(double, x))
__HALOSCOPE_GIVES(int, __double2hiint(double x), __double_as_longlong(x) >> 32)
__HALOSCOPE_GIVES(int, __double2loint(double x), __double_as_longlong(x))
__HALOSCOPE_GIVES(double, __hiloint2double(int high, int low),
                  __longlong_as_double((__haloscope_word)high << 32 | (unsigned)low))
/* clang-format on */
