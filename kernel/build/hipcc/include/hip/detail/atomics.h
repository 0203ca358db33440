/* Atomic operations. Each returns the value that it found. */
#pragma once

/* The `_block` and `_system` forms differ only in who else may take part. */
#define __HALOSCOPE_SCOPES(T, name, parameters, ...)                                               \
  __HALOSCOPE_DEVICE T name parameters { __VA_ARGS__; }                                            \
  __HALOSCOPE_DEVICE T name##_block parameters { __VA_ARGS__; }                                    \
  __HALOSCOPE_DEVICE T name##_system parameters { __VA_ARGS__; }
#define __HALOSCOPE_ATOMIC(T, name, builtin)                                                       \
  __HALOSCOPE_SCOPES(T, name, (T * address, T value),                                              \
                     return builtin(address, value, __ATOMIC_RELAXED))
#define __HALOSCOPE_SWAPS(address, expected, desired)                                              \
  __atomic_compare_exchange(address, &expected, &desired, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)

/* clang-format off */
#define __HALOSCOPE_ANY_ATOMICS(T) \
  __HALOSCOPE_ATOMIC(T, atomicAdd, __atomic_fetch_add) \
  __HALOSCOPE_ATOMIC(T, atomicSub, __atomic_fetch_sub) \
  __HALOSCOPE_ATOMIC(T, atomicMin, __atomic_fetch_min) \
  __HALOSCOPE_ATOMIC(T, atomicMax, __atomic_fetch_max) \
  __HALOSCOPE_SCOPES(T, atomicExch, (T *address, T value), \
    T found; __atomic_exchange(address, &value, &found, __ATOMIC_RELAXED); return found) \
  __HALOSCOPE_SCOPES(T, atomicCAS, (T *address, T expected, T desired), \
    __HALOSCOPE_SWAPS(address, expected, desired); return expected)
#define __HALOSCOPE_INTEGER_ATOMICS(T) \
  __HALOSCOPE_ANY_ATOMICS(T) \
  __HALOSCOPE_ATOMIC(T, atomicAnd, __atomic_fetch_and) \
  __HALOSCOPE_ATOMIC(T, atomicOr, __atomic_fetch_or) \
  __HALOSCOPE_ATOMIC(T, atomicXor, __atomic_fetch_xor)
#define __HALOSCOPE_FLOAT_ATOMICS(T) \
  __HALOSCOPE_ANY_ATOMICS(T) \
  __HALOSCOPE_ATOMIC(T, unsafeAtomicAdd, __atomic_fetch_add) \
  __HALOSCOPE_ATOMIC(T, safeAtomicAdd, __atomic_fetch_add)
#define __HALOSCOPE_WRAPPING(name, next) \
  __HALOSCOPE_SCOPES(unsigned, name, (unsigned *address, unsigned limit), \
    unsigned old = 0, now; \
    do now = next; while (!__HALOSCOPE_SWAPS(address, old, now)); \
    return old)

__HALOSCOPE_INTEGER_ATOMICS(int)
__HALOSCOPE_INTEGER_ATOMICS(unsigned)
__HALOSCOPE_INTEGER_ATOMICS(unsigned long)
__HALOSCOPE_INTEGER_ATOMICS(long long)
__HALOSCOPE_INTEGER_ATOMICS(unsigned long long)
__HALOSCOPE_FLOAT_ATOMICS(float)
__HALOSCOPE_FLOAT_ATOMICS(double)
__HALOSCOPE_WRAPPING(atomicInc, old >= limit ? 0 : old + 1)
__HALOSCOPE_WRAPPING(atomicDec, old == 0 || old > limit ? limit : old - 1)
/* clang-format on */
