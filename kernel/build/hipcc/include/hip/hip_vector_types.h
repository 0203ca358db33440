/* float4 and its kin, and dim3. */
#pragma once
#include <hip/detail/qualifiers.h>

/* CUDA's vectors are bare aggregates. HIP's have constructors and arithmetic. */
#if defined(__cplusplus) && !defined(__HIP_PLATFORM_NVIDIA__)
#define __HALOSCOPE_ARITHMETIC
#define __HALOSCOPE_MEMBERS(V, T, count, ...)                                                      \
  typedef T __element;                                                                             \
  enum { __count = count };                                                                        \
  V() = default;                                                                                   \
  __VA_ARGS__
#else
#define __HALOSCOPE_MEMBERS(V, T, count, ...)
#endif

#define __HALOSCOPE_VECTOR(V, T, count, alignment, fields, parameters, values, ...)                \
  typedef struct __align__((alignment) > 16 ? 16 : (alignment)) V {                                \
    T __HALOSCOPE_LIST fields;                                                                     \
    __HALOSCOPE_MEMBERS(V, T, count, __VA_ARGS__)                                                  \
  } V;                                                                                             \
  static __HALOSCOPE_BOTH V make_##V parameters {                                                  \
    V made = {__HALOSCOPE_LIST values};                                                            \
    return made;                                                                                   \
  }
#define __HALOSCOPE_LIST(...) __VA_ARGS__
#define __HALOSCOPE_MAKER __HALOSCOPE_BOTH constexpr

/* clang-format off */
#define __HALOSCOPE_VECTORS(N, T) \
  __HALOSCOPE_VECTOR(N##1, T, 1, sizeof(T), (x), (T a), (a), \
    __HALOSCOPE_MAKER N##1(T a) : x(a) {}) \
  __HALOSCOPE_VECTOR(N##2, T, 2, 2 * sizeof(T), (x, y), (T a, T b), (a, b), \
    __HALOSCOPE_MAKER explicit N##2(T a) : x(a), y(a) {} \
    template <class A, class B> __HALOSCOPE_MAKER N##2(A a, B b) : x(a), y(b) {}) \
  __HALOSCOPE_VECTOR(N##3, T, 3, sizeof(T), (x, y, z), (T a, T b, T c), (a, b, c), \
    __HALOSCOPE_MAKER explicit N##3(T a) : x(a), y(a), z(a) {} \
    template <class A, class B, class C> \
    __HALOSCOPE_MAKER N##3(A a, B b, C c) : x(a), y(b), z(c) {}) \
  __HALOSCOPE_VECTOR(N##4, T, 4, 4 * sizeof(T), (x, y, z, w), (T a, T b, T c, T d), (a, b, c, d), \
    __HALOSCOPE_MAKER explicit N##4(T a) : x(a), y(a), z(a), w(a) {} \
    template <class A, class B, class C, class D> \
    __HALOSCOPE_MAKER N##4(A a, B b, C c, D d) : x(a), y(b), z(c), w(d) {})

__HALOSCOPE_VECTORS(char, signed char)
__HALOSCOPE_VECTORS(uchar, unsigned char)
__HALOSCOPE_VECTORS(short, short)
__HALOSCOPE_VECTORS(ushort, unsigned short)
__HALOSCOPE_VECTORS(int, int)
__HALOSCOPE_VECTORS(uint, unsigned)
__HALOSCOPE_VECTORS(long, long)
__HALOSCOPE_VECTORS(ulong, unsigned long)
__HALOSCOPE_VECTORS(longlong, long long)
__HALOSCOPE_VECTORS(ulonglong, unsigned long long)
__HALOSCOPE_VECTORS(float, float)
__HALOSCOPE_VECTORS(double, double)
/* clang-format on */

typedef struct dim3 {
  unsigned x, y, z;
#ifdef __cplusplus
  __HALOSCOPE_MAKER dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  __HALOSCOPE_MAKER dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  __HALOSCOPE_MAKER operator uint3() const { return uint3{x, y, z}; }
#endif
} dim3;

#ifdef __HALOSCOPE_ARITHMETIC
/* These are templates, so a program's own operators win. */
/* clang-format off */
#define __HALOSCOPE_FOR_VECTOR template <class V, class T = typename V::__element> __HALOSCOPE_BOTH
#define __HALOSCOPE_EACH for (int i = 0; i < V::__count; i++)
#define __HALOSCOPE_OPERATOR(op) \
  __HALOSCOPE_FOR_VECTOR V &operator op##=(V &a, const V &b) { \
    __HALOSCOPE_EACH ((T *)&a)[i] op##= ((const T *)&b)[i]; \
    return a; \
  } \
  __HALOSCOPE_FOR_VECTOR V &operator op##=(V &a, typename V::__element b) { return a op##= V(b); } \
  __HALOSCOPE_FOR_VECTOR V operator op(V a, const V &b) { return a op##= b; } \
  __HALOSCOPE_FOR_VECTOR V operator op(V a, typename V::__element b) { return a op##= V(b); } \
  __HALOSCOPE_FOR_VECTOR V operator op(typename V::__element a, const V &b) { return V(a) op b; }

__HALOSCOPE_OPERATOR(+) __HALOSCOPE_OPERATOR(-) __HALOSCOPE_OPERATOR(*) __HALOSCOPE_OPERATOR(/)
__HALOSCOPE_OPERATOR(%) __HALOSCOPE_OPERATOR(&) __HALOSCOPE_OPERATOR(|) __HALOSCOPE_OPERATOR(^)
__HALOSCOPE_OPERATOR(<<) __HALOSCOPE_OPERATOR(>>)

__HALOSCOPE_FOR_VECTOR V operator-(const V &a) { return a * T(-1); }
__HALOSCOPE_FOR_VECTOR bool operator==(const V &a, const V &b) {
  __HALOSCOPE_EACH if (((const T *)&a)[i] != ((const T *)&b)[i]) return false;
  return true;
}
__HALOSCOPE_FOR_VECTOR bool operator!=(const V &a, const V &b) { return !(a == b); }
/* clang-format on */
#endif
