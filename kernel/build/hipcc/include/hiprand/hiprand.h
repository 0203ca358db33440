/* hipRAND from the host. The numbers are made there, and copied in the generator's stream. */
#pragma once
#include <hiprand/hiprand_kernel.h>
#include <stdlib.h>

typedef enum hiprandStatus {
  HIPRAND_STATUS_SUCCESS,
  HIPRAND_STATUS_ALLOCATION_FAILED = 102,
  HIPRAND_STATUS_LAUNCH_FAILURE = 201
} hiprandStatus_t;
typedef enum hiprandRngType {
  HIPRAND_RNG_PSEUDO_DEFAULT = 400,
  HIPRAND_RNG_PSEUDO_XORWOW,
  HIPRAND_RNG_PSEUDO_MRG32K3A,
  HIPRAND_RNG_PSEUDO_MTGP32,
  HIPRAND_RNG_PSEUDO_MT19937,
  HIPRAND_RNG_PSEUDO_PHILOX4_32_10
} hiprandRngType_t;
typedef struct ihiprandGenerator {
  hiprandState state;
  hipStream_t stream;
} *hiprandGenerator_t;

static inline hiprandStatus_t hiprandCreateGenerator(hiprandGenerator_t *made,
                                                     hiprandRngType_t kind) {
  *made = (hiprandGenerator_t)calloc(1, sizeof **made);
  return *made ? HIPRAND_STATUS_SUCCESS : HIPRAND_STATUS_ALLOCATION_FAILED;
}

/* clang-format off */
#define __HALOSCOPE_GENERATOR(name, action, ...) \
  static inline hiprandStatus_t name(hiprandGenerator_t generator, ##__VA_ARGS__) { \
    return action, HIPRAND_STATUS_SUCCESS; \
  }
__HALOSCOPE_GENERATOR(hiprandDestroyGenerator, free(generator))
__HALOSCOPE_GENERATOR(hiprandSetStream, generator->stream = stream, hipStream_t stream)
__HALOSCOPE_GENERATOR(hiprandSetGeneratorOffset, generator->state.offset = at, unsigned long long at)
__HALOSCOPE_GENERATOR(hiprandSetPseudoRandomGeneratorSeed,
                      hiprand_init(seed, 0, 0, &generator->state), unsigned long long seed)

#define __HALOSCOPE_GENERATE(name, T, next, ...) \
  static inline hiprandStatus_t name(hiprandGenerator_t generator, T *to, size_t count, ##__VA_ARGS__) { \
    hiprandState *state = &generator->state; \
    T *made = (T *)malloc(count * sizeof(T) + 1); \
    if (!made) \
      return HIPRAND_STATUS_ALLOCATION_FAILED; \
    for (size_t i = 0; i < count; i++) \
      made[i] = next; \
    hipError_t error = hipMemcpyWithStream(to, made, count * sizeof(T), hipMemcpyDefault, generator->stream); \
    free(made); \
    return error ? HIPRAND_STATUS_LAUNCH_FAILURE : HIPRAND_STATUS_SUCCESS; \
  }
__HALOSCOPE_GENERATE(hiprandGenerate, unsigned, hiprand(state))
__HALOSCOPE_GENERATE(hiprandGenerateUniform, float, hiprand_uniform(state))
__HALOSCOPE_GENERATE(hiprandGenerateUniformDouble, double, hiprand_uniform_double(state))
__HALOSCOPE_GENERATE(hiprandGeneratePoisson, unsigned, hiprand_poisson(state, mean), double mean)
__HALOSCOPE_GENERATE(hiprandGenerateNormal, float, mean + deviation * hiprand_normal(state),
                     float mean, float deviation)
__HALOSCOPE_GENERATE(hiprandGenerateNormalDouble, double,
                     mean + deviation * hiprand_normal_double(state), double mean, double deviation)
/* clang-format on */
