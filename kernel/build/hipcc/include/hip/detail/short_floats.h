/* What both kinds of 16-bit float share. Each operation is done in a wider type, and rounded once.
 */
#pragma once
#include <hip/hip_runtime.h>
#include <math.h>
#include <type_traits>

/* To the nearest number with so many bits of fraction, and to even on a tie. */
template <int fraction> __HALOSCOPE_BOTH unsigned short __haloscope_narrow(double x) {
  constexpr int bias = (1 << (14 - fraction)) - 1, infinity = 0x7fff >> fraction << fraction;
  int sign = __builtin_signbit(x) ? 0x8000 : 0;
  if (x != x)
    return 0x7fff;
  int exponent = (int)(__builtin_bit_cast(unsigned long long, x) >> 52 & 0x7ff) - 1023;
  if (exponent > bias)
    return sign | infinity;
  exponent = exponent < 1 - bias ? 1 - bias : exponent;
  /* The leading bit, and a carry out of the fraction, add to the exponent. */
  int units = (int)__builtin_rint(__builtin_ldexp(__builtin_fabs(x), fraction - exponent));
  return sign | (((exponent + bias - 1) << fraction) + units);
}

template <int fraction> __HALOSCOPE_BOTH float __haloscope_widen(unsigned short bits) {
  constexpr int bias = (1 << (14 - fraction)) - 1, one = 1 << fraction;
  int exponent = (bits & 0x7fff) >> fraction, units = bits & (one - 1);
  float size = exponent > 2 * bias ? (units ? __builtin_nanf("") : __builtin_inff())
               : exponent          ? __builtin_ldexpf(one + units, exponent - bias - fraction)
                                   : __builtin_ldexpf(units, 1 - bias - fraction);
  return bits & 0x8000 ? -size : size;
}

/* clang-format off */
#define __HALOSCOPE_IF_NUMBER \
  template <class N, typename std::enable_if<std::is_arithmetic<N>::value, int>::type = 0>
#define __HALOSCOPE_SHORT_OPERATOR(T, op) \
  friend __HALOSCOPE_BOTH T operator op(const T &a, const T &b) { return T(float(a) op (double)float(b)); } \
  __HALOSCOPE_BOTH T &operator op##=(const T &b) { return *this = *this op b; }
#define __HALOSCOPE_SHORT_COMPARISON(T, op) \
  friend __HALOSCOPE_BOTH bool operator op(const T &a, const T &b) { return float(a) op float(b); }

/* `bits` names the member that holds them. */
#define __HALOSCOPE_SHORT_MEMBERS(T, fraction, bits, explicitness) \
  unsigned short bits; \
  T() = default; \
  __HALOSCOPE_IF_NUMBER __HALOSCOPE_BOTH explicitness T(N x) : bits(__haloscope_narrow<fraction>(x)) {} \
  __HALOSCOPE_IF_NUMBER __HALOSCOPE_BOTH T &operator=(N x) { return *this = T(x); } \
  __HALOSCOPE_BOTH operator float() const { return __haloscope_widen<fraction>(bits); } \
  __HALOSCOPE_SHORT_OPERATOR(T, +) __HALOSCOPE_SHORT_OPERATOR(T, -) \
  __HALOSCOPE_SHORT_OPERATOR(T, *) __HALOSCOPE_SHORT_OPERATOR(T, /) \
  __HALOSCOPE_SHORT_COMPARISON(T, ==) __HALOSCOPE_SHORT_COMPARISON(T, !=) \
  __HALOSCOPE_SHORT_COMPARISON(T, <) __HALOSCOPE_SHORT_COMPARISON(T, >) \
  __HALOSCOPE_SHORT_COMPARISON(T, <=) __HALOSCOPE_SHORT_COMPARISON(T, >=) \
  __HALOSCOPE_BOTH T operator+() const { return *this; } \
  __HALOSCOPE_BOTH T operator-() const { return T(-float(*this)); } \
  __HALOSCOPE_BOTH T &operator++() { return *this += T(1); } \
  __HALOSCOPE_BOTH T &operator--() { return *this -= T(1); } \
  __HALOSCOPE_BOTH T operator++(int) { T old = *this; return ++*this, old; } \
  __HALOSCOPE_BOTH T operator--(int) { T old = *this; return --*this, old; }

#define __HALOSCOPE_SHORT(Result, signature, ...) \
  __HALOSCOPE_BOTH Result signature { return Result(__VA_ARGS__); }
#define __HALOSCOPE_SHORT_ARITHMETIC(T, name, op) \
  __HALOSCOPE_SHORT(T, __h##name(T a, T b), a op b) \
  __HALOSCOPE_SHORT(T##2, __h##name##2(T##2 a, T##2 b), a.x op b.x, a.y op b.y) \
  __HALOSCOPE_SHORT(T##2, operator op(T##2 a, T##2 b), __h##name##2(a, b)) \
  __HALOSCOPE_BOTH T##2 &operator op##=(T##2 &a, T##2 b) { return a = a op b; }
#define __HALOSCOPE_SHORT_TEST(T, name, op) \
  __HALOSCOPE_SHORT(bool, __h##name(T a, T b), a op b) \
  __HALOSCOPE_SHORT(bool, __hb##name##2(T##2 a, T##2 b), a.x op b.x && a.y op b.y)
#define __HALOSCOPE_SHORT_MATHS(T, name, ...) \
  __HALOSCOPE_BOTH T h##name(T a) { double x = float(a); return T(__VA_ARGS__); } \
  __HALOSCOPE_SHORT(T##2, h2##name(T##2 a), h##name(a.x), h##name(a.y))
#define __HALOSCOPE_SHORT_LIBRARY(T, name) __HALOSCOPE_SHORT_MATHS(T, name, __builtin_##name(x))
#define __HALOSCOPE_SHORT_WHOLE(T, N, Integer, name) \
  __HALOSCOPE_SHORT(T, __##name##2##N##_rn(Integer n), n) \
  __HALOSCOPE_BOTH Integer __##N##2##name##_rz(T a) { return float(a); } \
  __HALOSCOPE_BOTH Integer __##N##2##name##_rn(T a) { return __builtin_rintf(a); } \
  __HALOSCOPE_BOTH Integer __##N##2##name##_rd(T a) { return __builtin_floorf(a); } \
  __HALOSCOPE_BOTH Integer __##N##2##name##_ru(T a) { return __builtin_ceilf(a); }

/* The pair of `T`, and the functions of both. `N` is the type's part in their names. */
#define __HALOSCOPE_SHORT_FUNCTIONS(T, N) \
  struct __align__(4) T##2 { \
    T x, y; \
    T##2() = default; \
    __HALOSCOPE_BOTH T##2(T x, T y) : x(x), y(y) {} \
  }; \
  __HALOSCOPE_SHORT(float, __##N##2float(T a), a) \
  __HALOSCOPE_SHORT(T, __float2##N(float x), x) \
  __HALOSCOPE_SHORT(T, __float2##N##_rn(float x), x) \
  __HALOSCOPE_SHORT(T, __double2##N(double x), x) \
  __HALOSCOPE_SHORT(T, __short_as_##N(short n), __builtin_bit_cast(T, n)) \
  __HALOSCOPE_SHORT(T, __ushort_as_##N(unsigned short n), __builtin_bit_cast(T, n)) \
  __HALOSCOPE_SHORT(short, __##N##_as_short(T a), __builtin_bit_cast(short, a)) \
  __HALOSCOPE_BOTH unsigned short __##N##_as_ushort(T a) { return __##N##_as_short(a); } \
  __HALOSCOPE_SHORT_WHOLE(T, N, short, short) __HALOSCOPE_SHORT_WHOLE(T, N, unsigned short, ushort) \
  __HALOSCOPE_SHORT_WHOLE(T, N, int, int) __HALOSCOPE_SHORT_WHOLE(T, N, unsigned, uint) \
  __HALOSCOPE_SHORT_WHOLE(T, N, long long, ll) __HALOSCOPE_SHORT_WHOLE(T, N, unsigned long long, ull) \
  __HALOSCOPE_SHORT(T##2, make_##N##2(T a, T b), a, b) \
  __HALOSCOPE_SHORT(T##2, __halves2##N##2(T a, T b), a, b) \
  __HALOSCOPE_SHORT(T##2, __##N##2##N##2(T a), a, a) \
  __HALOSCOPE_SHORT(T##2, __float2##N##2_rn(float x), x, x) \
  __HALOSCOPE_SHORT(T##2, __floats2##N##2_rn(float x, float y), x, y) \
  __HALOSCOPE_SHORT(T##2, __float22##N##2_rn(float2 v), v.x, v.y) \
  __HALOSCOPE_SHORT(float2, __##N##22float2(T##2 a), make_float2(a.x, a.y)) \
  __HALOSCOPE_SHORT(T, __low2##N(T##2 a), a.x) __HALOSCOPE_SHORT(T, __high2##N(T##2 a), a.y) \
  __HALOSCOPE_SHORT(float, __low2float(T##2 a), a.x) __HALOSCOPE_SHORT(float, __high2float(T##2 a), a.y) \
  __HALOSCOPE_SHORT_ARITHMETIC(T, add, +) __HALOSCOPE_SHORT_ARITHMETIC(T, sub, -) \
  __HALOSCOPE_SHORT_ARITHMETIC(T, mul, *) __HALOSCOPE_SHORT_ARITHMETIC(T, div, /) \
  __HALOSCOPE_SHORT_TEST(T, eq, ==) __HALOSCOPE_SHORT_TEST(T, ne, !=) __HALOSCOPE_SHORT_TEST(T, lt, <) \
  __HALOSCOPE_SHORT_TEST(T, gt, >) __HALOSCOPE_SHORT_TEST(T, le, <=) __HALOSCOPE_SHORT_TEST(T, ge, >=) \
  __HALOSCOPE_SHORT(T, __hneg(T a), -a) __HALOSCOPE_SHORT(T##2, __hneg2(T##2 a), -a.x, -a.y) \
  __HALOSCOPE_SHORT(T, __habs(T a), __builtin_fabsf(a)) \
  __HALOSCOPE_SHORT(T, __hmin(T a, T b), __builtin_fminf(a, b)) \
  __HALOSCOPE_SHORT(T, __hmax(T a, T b), __builtin_fmaxf(a, b)) \
  __HALOSCOPE_SHORT(T, __hfma(T a, T b, T c), (double)float(a) * float(b) + float(c)) \
  __HALOSCOPE_SHORT(T##2, __hfma2(T##2 a, T##2 b, T##2 c), __hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)) \
  __HALOSCOPE_SHORT(bool, __hisnan(T a), a != a) \
  __HALOSCOPE_SHORT(bool, __hisinf(T a), __builtin_isinf(float(a))) \
  __HALOSCOPE_SHORT_LIBRARY(T, sqrt) __HALOSCOPE_SHORT_LIBRARY(T, sin) __HALOSCOPE_SHORT_LIBRARY(T, cos) \
  __HALOSCOPE_SHORT_LIBRARY(T, exp) __HALOSCOPE_SHORT_LIBRARY(T, exp2) __HALOSCOPE_SHORT_LIBRARY(T, log) \
  __HALOSCOPE_SHORT_LIBRARY(T, log2) __HALOSCOPE_SHORT_LIBRARY(T, log10) __HALOSCOPE_SHORT_LIBRARY(T, rint) \
  __HALOSCOPE_SHORT_LIBRARY(T, ceil) __HALOSCOPE_SHORT_LIBRARY(T, floor) __HALOSCOPE_SHORT_LIBRARY(T, trunc) \
  __HALOSCOPE_SHORT_MATHS(T, rcp, 1 / x) __HALOSCOPE_SHORT_MATHS(T, rsqrt, 1 / __builtin_sqrt(x)) \
  __HALOSCOPE_BOTH T atomicAdd(T *address, T value) { \
    unsigned short old = 0; \
    while (!__atomic_compare_exchange_n((unsigned short *)address, &old, \
        __##N##_as_ushort(__ushort_as_##N(old) + value), false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)); \
    return __ushort_as_##N(old); \
  }
/* clang-format on */
