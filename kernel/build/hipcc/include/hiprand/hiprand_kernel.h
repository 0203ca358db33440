/* hipRAND in a kernel. Every kind of state is Philox 4x32-10, by Salmon and others (2011). */
#pragma once
#include <hip/hip_runtime.h>
#include <math.h>

typedef struct hiprandState {
  uint64_t seed, sequence, offset;
} hiprandState, hiprandState_t, hiprandStateXORWOW, hiprandStateXORWOW_t, hiprandStateMRG32k3a,
    hiprandStateMRG32k3a_t, hiprandStatePhilox4_32_10, hiprandStatePhilox4_32_10_t;

static __HALOSCOPE_BOTH void hiprand_init(unsigned long long seed, unsigned long long sequence,
                                          unsigned long long offset, hiprandState *state) {
  state->seed = seed, state->sequence = sequence, state->offset = offset;
}

static __HALOSCOPE_BOTH unsigned hiprand(hiprandState *state) {
  uint64_t at = state->offset++, sequence = state->sequence, seed = state->seed;
  uint32_t a = at / 4, b = at / 4 >> 32, c = sequence, d = sequence >> 32;
  uint32_t low = seed, high = seed >> 32;
  for (int round = 0; round < 10; round++, low += 0x9e3779b9, high += 0xbb67ae85) {
    uint64_t first = 0xd2511f53ull * a, second = 0xcd9e8d57ull * c;
    a = second >> 32 ^ b ^ low, b = second, c = first >> 32 ^ d ^ high, d = first;
  }
  return at & 2 ? (at & 1 ? d : c) : (at & 1 ? b : a);
}

/* These leave out 0 and include 1. */
static __HALOSCOPE_BOTH float hiprand_uniform(hiprandState *state) {
  return ((hiprand(state) >> 8) + 1) / 16777216.0f;
}
static __HALOSCOPE_BOTH double hiprand_uniform_double(hiprandState *state) {
  uint64_t high = hiprand(state);
  return ((high << 21 | hiprand(state) >> 11) + 1) / 9007199254740992.0;
}

static __HALOSCOPE_BOTH double hiprand_normal_double(hiprandState *state) {
  double radius = sqrt(-2 * log(hiprand_uniform_double(state)));
  return radius * cos(6.283185307179586 * hiprand_uniform_double(state));
}
static __HALOSCOPE_BOTH float hiprand_normal(hiprandState *state) {
  return hiprand_normal_double(state);
}
static __HALOSCOPE_BOTH double hiprand_log_normal_double(hiprandState *state, double mean,
                                                         double deviation) {
  return exp(mean + deviation * hiprand_normal_double(state));
}
static __HALOSCOPE_BOTH float hiprand_log_normal(hiprandState *state, float mean, float deviation) {
  return hiprand_log_normal_double(state, mean, deviation);
}

/* Counts arrivals, until the normal distribution is near enough. */
static __HALOSCOPE_BOTH unsigned hiprand_poisson(hiprandState *state, double mean) {
  if (mean > 4000)
    return mean + sqrt(mean) * hiprand_normal_double(state) + 0.5;
  unsigned count = 0;
  while ((mean += log(hiprand_uniform_double(state))) > 0)
    count++;
  return count;
}
