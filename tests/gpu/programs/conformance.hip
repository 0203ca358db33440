// Prints what the device makes of awkward operands, to be compared with another device's output.
// It leaves out what is only approximate, such as `sin`, and what the language leaves open.
#include "support.h"

#include <cfloat>
#include <climits>
#include <cmath>

typedef long long Long;
typedef unsigned long long Word;

static void put(double value) { printf(" %a", value != value ? NAN : value); }
static void put(Long value) { printf(" %llx", value); }
static void put(unsigned value) { printf(" %x", value); }

template <class T, class Result, class Formula>
__global__ void apply(const T *in, Result *out, Formula formula) {
  int i = threadIdx.x;
  out[i] = formula(in[i], in[(i + 3) % blockDim.x], in[(i + 7) % blockDim.x]);
}

template <class Result, class T, class Formula>
void row(const char *text, const std::vector<T> &operands, Formula formula) {
  Array<T> in(operands);
  Array<Result> out(operands.size());
  apply<<<1, operands.size()>>>(in.data, out.data, formula);
  printf("%s:", text);
  for (Result value : out.read())
    put(value);
  printf("\n");
}

#define ROW(Result, T, operands, ...)                                                              \
  row<Result, T>(#__VA_ARGS__, operands,                                                           \
                 [] __device__(T a, T b, T c) -> Result { return __VA_ARGS__; })
#define INTS(...) ROW(unsigned, int, ints, __VA_ARGS__)
#define LONGS(...) ROW(Long, Long, longs, __VA_ARGS__)
#define FLOATS(...) ROW(double, float, floats, __VA_ARGS__)
#define DOUBLES(...) ROW(double, double, doubles, __VA_ARGS__)
#define WHOLE(T, ...) ROW(Long, T, T##s, __VA_ARGS__)
// Two warps, of which the second is not full. `a` is the thread's number.
#define LANES(...) ROW(unsigned, int, ramp<int>(40), __VA_ARGS__)
#define WARP(...) ROW(unsigned, int, ramp<int>(32), __VA_ARGS__)

static const std::vector<int> ints = {0, 1, -1, 37, INT_MAX, INT_MIN, 0x812345, -0x1234567, 32};
static const std::vector<Long> longs = {0, 1, -1, 37, LLONG_MAX, LLONG_MIN, 1ll << 32, -77};
static const std::vector<float> floats = {0,      -0.f, 2.5f,   -3.5f,    .1f,
                                          1e-40f, 3e9f, -1e20f, INFINITY, NAN};
static const std::vector<double> doubles = {0,      -0., 2.5,   -3.5,     .1,
                                            1e-310, 3e9, -1e20, INFINITY, NAN};

CASE(bits_and_integers) {
  INTS(__popc(a));
  INTS(__clz(a));
  INTS(__ffs(a));
  INTS(__brev(a));
  INTS(__mul24(a, b));
  INTS(__umul24(a, b));
  INTS(__mulhi(a, b));
  INTS(__umulhi(a, b));
  INTS(__sad(a, b, c));
  INTS(__usad(a, b, c));
  INTS(__funnelshift_l(a, b, c));
  INTS(__funnelshift_r(a, b, c));
  INTS(min(a, (unsigned)b));
  INTS(max(a, b));
  INTS(a / 7 + a % 7);
  LONGS(__popcll(a));
  LONGS(__clzll(a));
  LONGS(__ffsll(a));
  LONGS(__brevll(a));
  LONGS(__mul64hi(a, b));
  LONGS(__umul64hi(a, b));
}

CASE(exact_arithmetic) {
  FLOATS(a + b);
  FLOATS(a * b);
  FLOATS(a / b);
  FLOATS(sqrtf(a));
  FLOATS(fmaf(a, b, c));
  FLOATS(__fadd_rn(__fmul_rn(a, a), b));
  FLOATS(__frcp_rn(a));
  FLOATS(fminf(a, b));
  FLOATS(max(a, b));
  FLOATS(__saturatef(a));
  FLOATS(rintf(a));
  FLOATS(roundf(a));
  FLOATS(fmodf(a, b));
  FLOATS(nextafterf(a, b));
  DOUBLES(a - b);
  DOUBLES(a / b);
  DOUBLES(sqrt(a));
  DOUBLES(fma(a, b, c));
  DOUBLES(remainder(a, b));
  DOUBLES(fdim(a, b));
  DOUBLES(copysign(a, b));
  DOUBLES(ldexp(a, -20));
  DOUBLES(logb(a));
  DOUBLES(floor(a) + ceil(b) + trunc(c));
  DOUBLES(__double2float_rn(a));
}

CASE(conversions) {
  WHOLE(float, __float2int_rn(a));
  WHOLE(float, __float2int_rz(a));
  WHOLE(float, __float2int_rd(a));
  WHOLE(float, __float2uint_ru(a));
  WHOLE(float, __float2ll_rn(a));
  WHOLE(float, __float2ull_rz(a));
  WHOLE(float, __float_as_uint(a));
  WHOLE(double, __double2int_rn(a));
  WHOLE(double, __double2uint_rd(a));
  WHOLE(double, __double2ll_ru(a));
  WHOLE(double, __double2ull_rn(a));
  WHOLE(double, __double2hiint(a));
  WHOLE(double, isnan(a) + 2 * isinf(a) * isinf(a) + 4 * !signbit(a));
  ROW(double, int, ints, __int2float_rn(a));
  ROW(double, Long, longs, __ull2double_rn(a));
}

CASE(warps) {
  WARP(__shfl_sync(~0u, a, b, 8));
  WARP(__shfl_sync(~0u, a, -1));
  WARP(__shfl_up_sync(~0u, a, 3, 16));
  WARP(__shfl_down_sync(~0u, a, 5, 8));
  WARP(__shfl_down_sync(~0u, a, b));
  WARP(__shfl_xor_sync(~0u, a, 9, 8));
  WARP(__shfl_xor_sync(~0u, (Word)a << 40, 17) >> 38);
  WARP(a % 3 ? 0 : __ballot_sync(0x49249249, a > 10));
  WARP(__match_any_sync(~0u, a % 3));
  WARP(__reduce_add_sync(~0u, a * a) + __reduce_min_sync(~0u, 5 - a));
  WARP(__reduce_xor_sync(a < 16 ? 0xffffu : ~0xffffu, 1u << a / 3));
  LANES(__ballot_sync(a < 32 ? ~0u : 0xffu, a % 2));
  LANES(__all_sync(a < 32 ? ~0u : 0xffu, a > 20) + 2 * __any_sync(a < 32 ? ~0u : 0xffu, a == 4));
  LANES(__syncthreads_count(a % 3) + warpSize);
}

// What an atomic returns, and what it leaves, in one number.
#define ATOMIC(T, ...)                                                                             \
  row<Long, int>(#T " " #__VA_ARGS__, ints, [] __device__(int a, int b, int c) -> Long {           \
    __shared__ T cells[16];                                                                        \
    T *cell = &cells[threadIdx.x];                                                                 \
    *cell = a;                                                                                     \
    unsigned found = __VA_ARGS__;                                                                  \
    return (Word)found << 32 | (unsigned)*cell;                                                    \
  })

CASE(atomics) {
  ATOMIC(int, atomicAdd(cell, b));
  ATOMIC(int, atomicMin(cell, b));
  ATOMIC(unsigned, atomicMin(cell, (unsigned)b));
  ATOMIC(unsigned, atomicSub(cell, (unsigned)b));
  ATOMIC(unsigned, atomicInc(cell, b));
  ATOMIC(unsigned, atomicDec(cell, b));
  ATOMIC(int, atomicCAS(cell, 37, b));
  ATOMIC(int, atomicExch(cell, b));
  ATOMIC(Word, atomicXor(cell, (Word)b));
  ATOMIC(Long, atomicMax(cell, (Long)b));
}

__global__ void format() {
  printf("%5d|%-5u|%05x|%c|%s|%%|%8.3f|%e|%g|%lld\n", -3, 4u, 255, 'c', "text", 2.5f, 1e-7, 1e10,
         -(1ll << 40));
}

CASE(formats) {
  fflush(stdout);
  format<<<1, 1>>>();
}

#define STATUS(...) printf("%s: %d\n", #__VA_ARGS__, (int)(__VA_ARGS__)), (void)hipGetLastError()

CASE(statuses) {
  Array<int> values(4);
  int host[8] = {};
  void *nothing = host;
  float time;
  hipEvent_t event;
  OK(hipEventCreate(&event));
  STATUS(hipMalloc(&nothing, 0));
  STATUS(nothing == nullptr);
  STATUS(hipMemcpy(values.data, host, 0, hipMemcpyHostToDevice));
  STATUS(hipMemcpy(values.data, host, 16, hipMemcpyDefault));
  STATUS(hipMemcpy(values.data, host, 16, (hipMemcpyKind)7));
  STATUS(hipMemcpy2D(values.data, 4, host, 8, 8, 2, hipMemcpyHostToDevice));
  STATUS(hipEventQuery(event));
  STATUS(hipEventElapsedTime(&time, event, event));
  STATUS(hipHostUnregister(host));
  STATUS(hipSetDevice(-1));
  STATUS(hipMalloc(&nothing, Word(1) << 50));
}
