/* Device maths, computed by the host's library. The fast forms are as exact as the others. */
#pragma once

/* clang-format off */
#define __HALOSCOPE_BOTH_WIDTHS(define, ...) define(double, , __VA_ARGS__) define(float, f, __VA_ARGS__)
#define __HALOSCOPE_BUILTIN(T, f, Result, name, parameters, arguments) \
  __HALOSCOPE_DEVICE Result name##f parameters { return __builtin_##name##f arguments; }
#define __HALOSCOPE_UNARY(T, f, name) __HALOSCOPE_BUILTIN(T, f, T, name, (T x), (x))
#define __HALOSCOPE_BINARY(T, f, name) __HALOSCOPE_BUILTIN(T, f, T, name, (T x, T y), (x, y))
#define __HALOSCOPE_1(name) __HALOSCOPE_BOTH_WIDTHS(__HALOSCOPE_UNARY, name)
#define __HALOSCOPE_2(name) __HALOSCOPE_BOTH_WIDTHS(__HALOSCOPE_BINARY, name)

__HALOSCOPE_1(acos) __HALOSCOPE_1(acosh) __HALOSCOPE_1(asin) __HALOSCOPE_1(asinh)
__HALOSCOPE_1(atan) __HALOSCOPE_1(atanh) __HALOSCOPE_1(cbrt) __HALOSCOPE_1(ceil)
__HALOSCOPE_1(cos) __HALOSCOPE_1(cosh) __HALOSCOPE_1(erf) __HALOSCOPE_1(erfc)
__HALOSCOPE_1(exp) __HALOSCOPE_1(exp10) __HALOSCOPE_1(exp2) __HALOSCOPE_1(expm1)
__HALOSCOPE_1(fabs) __HALOSCOPE_1(floor) __HALOSCOPE_1(lgamma) __HALOSCOPE_1(log)
__HALOSCOPE_1(log10) __HALOSCOPE_1(log1p) __HALOSCOPE_1(log2) __HALOSCOPE_1(logb)
__HALOSCOPE_1(nearbyint) __HALOSCOPE_1(rint) __HALOSCOPE_1(round) __HALOSCOPE_1(sin)
__HALOSCOPE_1(sinh) __HALOSCOPE_1(sqrt) __HALOSCOPE_1(tan) __HALOSCOPE_1(tanh)
__HALOSCOPE_1(tgamma) __HALOSCOPE_1(trunc)
__HALOSCOPE_2(atan2) __HALOSCOPE_2(copysign) __HALOSCOPE_2(fdim) __HALOSCOPE_2(fmax)
__HALOSCOPE_2(fmin) __HALOSCOPE_2(fmod) __HALOSCOPE_2(hypot) __HALOSCOPE_2(nextafter)
__HALOSCOPE_2(pow) __HALOSCOPE_2(remainder)

/* The library writes to a local, so that the store through the user's pointer is checked. */
#define __HALOSCOPE_WITH_PART(T, name, builtin, Part) \
  __HALOSCOPE_DEVICE T name(T x, Part *out) { \
    Part part; \
    T result = builtin(x, &part); \
    return *out = part, result; \
  }
#define __HALOSCOPE_BESSEL(T, f, name) \
  __device__ T __haloscope_##name##f(T) __asm__(#name #f); \
  __HALOSCOPE_DEVICE T name##f(T x) { return __haloscope_##name##f(x); }
#define __HALOSCOPE_PI 3.14159265358979323846
#define __HALOSCOPE_OTHERS(T, f, unused) \
  __HALOSCOPE_BUILTIN(T, f, T, fma, (T x, T y, T z), (x, y, z)) \
  __HALOSCOPE_BUILTIN(T, f, T, ldexp, (T x, int n), (x, n)) \
  __HALOSCOPE_BUILTIN(T, f, T, scalbn, (T x, int n), (x, n)) \
  __HALOSCOPE_BUILTIN(T, f, int, ilogb, (T x), (x)) \
  __HALOSCOPE_BUILTIN(T, f, long, lrint, (T x), (x)) \
  __HALOSCOPE_BUILTIN(T, f, long, lround, (T x), (x)) \
  __HALOSCOPE_BUILTIN(T, f, long long, llrint, (T x), (x)) \
  __HALOSCOPE_BUILTIN(T, f, long long, llround, (T x), (x)) \
  __HALOSCOPE_WITH_PART(T, frexp##f, __builtin_frexp##f, int) \
  __HALOSCOPE_WITH_PART(T, modf##f, __builtin_modf##f, T) \
  __HALOSCOPE_BESSEL(T, f, j0) __HALOSCOPE_BESSEL(T, f, j1) \
  __HALOSCOPE_BESSEL(T, f, y0) __HALOSCOPE_BESSEL(T, f, y1) \
  __HALOSCOPE_DEVICE T nan##f(const char *) { return __builtin_nan##f(""); } \
  __HALOSCOPE_DEVICE void sincos##f(T x, T *s, T *c) { *s = sin##f(x), *c = cos##f(x); } \
  __HALOSCOPE_DEVICE T sinpi##f(T x) { \
    double near = rint((double)x), value = sin(__HALOSCOPE_PI * (x - near)); \
    return fmod(near, 2) == 0 ? value : -value; \
  } \
  __HALOSCOPE_DEVICE T cospi##f(T x) { return sinpi(0.5 - fmod(fabs(x), 2)); } \
  __HALOSCOPE_DEVICE void sincospi##f(T x, T *s, T *c) { *s = sinpi##f(x), *c = cospi##f(x); } \
  __HALOSCOPE_DEVICE T rsqrt##f(T x) { return 1 / sqrt##f(x); } \
  __HALOSCOPE_DEVICE T rcbrt##f(T x) { return 1 / cbrt##f(x); } \
  __HALOSCOPE_DEVICE T rhypot##f(T x, T y) { return 1 / hypot##f(x, y); } \
  __HALOSCOPE_DEVICE T norm3d##f(T x, T y, T z) { return hypot##f(hypot##f(x, y), z); } \
  __HALOSCOPE_DEVICE T rnorm3d##f(T x, T y, T z) { return 1 / norm3d##f(x, y, z); } \
  __HALOSCOPE_DEVICE T normcdf##f(T x) { return erfc(-x / sqrt(2.0)) / 2; }
__HALOSCOPE_BOTH_WIDTHS(__HALOSCOPE_OTHERS, )
__HALOSCOPE_WITH_PART(float, frexp, __builtin_frexpf, int)
__HALOSCOPE_WITH_PART(float, modf, __builtin_modff, float)

#define __HALOSCOPE_FAST(name) __HALOSCOPE_DEVICE float __##name(float x) { return name(x); }
__HALOSCOPE_FAST(sinf) __HALOSCOPE_FAST(cosf) __HALOSCOPE_FAST(tanf) __HALOSCOPE_FAST(expf)
__HALOSCOPE_FAST(exp10f) __HALOSCOPE_FAST(logf) __HALOSCOPE_FAST(log2f) __HALOSCOPE_FAST(log10f)
__HALOSCOPE_DEVICE float __powf(float x, float y) { return powf(x, y); }
__HALOSCOPE_DEVICE void __sincosf(float x, float *s, float *c) { sincosf(x, s, c); }
__HALOSCOPE_DEVICE float __fdividef(float x, float y) { return x / y; }
__HALOSCOPE_DEVICE float fdividef(float x, float y) { return x / y; }
__HALOSCOPE_DEVICE float __saturatef(float x) { return x > 0 ? fminf(x, 1) : 0; }
__HALOSCOPE_DEVICE float __frsqrt_rn(float x) { return rsqrt(x); }
__HALOSCOPE_DEVICE float __double2float_rn(double x) { return x; }

/* Rounded to nearest, and never fused with a neighbour. */
#define __HALOSCOPE_ROUNDED(T, name, op) \
  __HALOSCOPE_DEVICE T name(T x, T y) { _Pragma("clang fp contract(off)") return x op y; }
/* Unlike a cast, a conversion saturates. A NaN gives what it does on NVIDIA's devices. */
template <class Integer, class T> __HALOSCOPE_DEVICE Integer __haloscope_whole(T x) {
  constexpr Integer top = 1ull << (8 * sizeof(Integer) - 1), least = top < 0 ? top : 0, most = ~least;
  if (x != x)
    return sizeof(T) == 4 && sizeof(Integer) == 4 ? 0 : top;
  return x <= (T)least ? least : x >= (T)most ? most : (Integer)x;
}
#define __HALOSCOPE_WHOLE(T, Integer, name, rounded) \
  __HALOSCOPE_DEVICE Integer __##T##2##name(T x) { return __haloscope_whole<Integer>(rounded(x)); }
#define __HALOSCOPE_CONVERSIONS(T, f, Integer, name) \
  __HALOSCOPE_DEVICE T __##name##2##T##_rn(Integer n) { return n; } \
  __HALOSCOPE_WHOLE(T, Integer, name##_rn, rint##f) __HALOSCOPE_WHOLE(T, Integer, name##_rz, trunc##f) \
  __HALOSCOPE_WHOLE(T, Integer, name##_rd, floor##f) __HALOSCOPE_WHOLE(T, Integer, name##_ru, ceil##f)
#define __HALOSCOPE_EXACT(T, f, letter) \
  __HALOSCOPE_ROUNDED(T, __##letter##add_rn, +) __HALOSCOPE_ROUNDED(T, __##letter##sub_rn, -) \
  __HALOSCOPE_ROUNDED(T, __##letter##mul_rn, *) __HALOSCOPE_ROUNDED(T, __##letter##div_rn, /) \
  __HALOSCOPE_DEVICE T __##letter##sqrt_rn(T x) { return sqrt##f(x); } \
  __HALOSCOPE_DEVICE T __##letter##rcp_rn(T x) { return 1 / x; } \
  __HALOSCOPE_DEVICE T __fma##f##_rn(T x, T y, T z) { return fma##f(x, y, z); } \
  __HALOSCOPE_CONVERSIONS(T, f, int, int) __HALOSCOPE_CONVERSIONS(T, f, unsigned, uint) \
  __HALOSCOPE_CONVERSIONS(T, f, long long, ll) __HALOSCOPE_CONVERSIONS(T, f, unsigned long long, ull)
__HALOSCOPE_EXACT(float, f, f)
__HALOSCOPE_EXACT(double, , d)

#define __HALOSCOPE_ABS(T, name) __HALOSCOPE_DEVICE T name(T n) { return n < 0 ? -n : n; }
__HALOSCOPE_ABS(int, abs) __HALOSCOPE_ABS(long, abs) __HALOSCOPE_ABS(long long, abs)
__HALOSCOPE_ABS(long, labs) __HALOSCOPE_ABS(long long, llabs)

/* Plain functions, so that they can be passed as pointers, and beat std::min where both are seen.
   CUDA gives the host all of them, and HIP only those for int. */
#ifdef __CUDACC__
#define __HALOSCOPE_EXTREME static __HALOSCOPE_BOTH
#else
#define __HALOSCOPE_EXTREME __HALOSCOPE_DEVICE
static __HALOSCOPE_INLINE int min(int a, int b) { return b < a ? b : a; }
static __HALOSCOPE_INLINE int max(int a, int b) { return a < b ? b : a; }
#endif
#define __HALOSCOPE_EXTREMES(Result, A, B) \
  __HALOSCOPE_EXTREME Result min(A a, B b) { return (Result)b < (Result)a ? b : a; } \
  __HALOSCOPE_EXTREME Result max(A a, B b) { return (Result)a < (Result)b ? b : a; }
#define __HALOSCOPE_INTEGER_EXTREMES(T) \
  __HALOSCOPE_EXTREMES(T, T, T) __HALOSCOPE_EXTREMES(unsigned T, unsigned T, unsigned T) \
  __HALOSCOPE_EXTREMES(unsigned T, T, unsigned T) __HALOSCOPE_EXTREMES(unsigned T, unsigned T, T)
#define __HALOSCOPE_FLOAT_EXTREMES(Result, f, A, B) \
  __HALOSCOPE_EXTREME Result min(A a, B b) { return __builtin_fmin##f(a, b); } \
  __HALOSCOPE_EXTREME Result max(A a, B b) { return __builtin_fmax##f(a, b); }
__HALOSCOPE_INTEGER_EXTREMES(int) __HALOSCOPE_INTEGER_EXTREMES(long)
__HALOSCOPE_INTEGER_EXTREMES(long long)
__HALOSCOPE_FLOAT_EXTREMES(float, f, float, float) __HALOSCOPE_FLOAT_EXTREMES(double, , double, double)
__HALOSCOPE_FLOAT_EXTREMES(double, , float, double) __HALOSCOPE_FLOAT_EXTREMES(double, , double, float)
    /* clang-format on */

    /* Declared here because clang's own <new> uses them. */
    extern "C" {
  __device__ void *__haloscope_malloc(size_t bytes);
  __device__ void __haloscope_free(void *pointer);
}
__HALOSCOPE_DEVICE void *malloc(size_t bytes) { return __haloscope_malloc(bytes); }
__HALOSCOPE_DEVICE void free(void *pointer) { __haloscope_free(pointer); }
__HALOSCOPE_DEVICE __attribute__((noreturn)) void abort() { __builtin_trap(); }

/* The C++ library's other overloads are constexpr, and so serve the device as they are. */
#include <math.h>
#include <new>
#include <stdlib.h>
