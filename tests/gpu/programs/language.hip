// The language of kernels. It holds on any device, with wavefronts of 32 or 64.
#include "support.h"

#include <cmath>

__global__ void number_threads(int *out) {
  int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  int thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  int all = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[all] += all;
}

CASE(three_dimensions_and_every_launch_syntax) {
  Array<int> out(2 * 3 * 4 * 5 * 3 * 2);
  dim3 grid(2, 3, 4), block(5, 3, 2);
  void *arguments[] = {&out.data};
  number_threads<<<grid, block>>>(out.data);
  hipLaunchKernelGGL(number_threads, grid, block, 0, 0, out.data);
  OK(hipLaunchKernel((const void *)number_threads, grid, block, arguments, 0, 0));
  EXPECT(out.is([](int i) { return 3 * i; }));
}

template <class Test> __global__ void mark_if(int *out, Test test) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (test(x, y))
    out[y * 40000 + x] += 1;
}

template <class Test> void marks(Test test) {
  Array<int> out(40000 * 4);
  mark_if<<<dim3(1000, 2), dim3(40, 2)>>>(out.data, test);
  EXPECT(out.is([=](int i) { return test(i % 40000, i / 40000); }));
}

CASE(guards_of_every_shape) {
  int n = 33333;
  marks([=] __host__ __device__(int x, int y) { return x < n; });
  marks([=] __host__ __device__(int x, int y) { return x > 0 && x + 1 < n && y >= 1; });
  marks([=] __host__ __device__(int x, int y) { return !(x < 5 || x - 2 >= n || y == 2); });
  marks([=] __host__ __device__(int x, int y) { return x < 5 || x > n; });
  marks([=] __host__ __device__(int x, int y) { return unsigned(x - 5) > 100u; });
  marks([=] __host__ __device__(int x, int y) { return size_t(x - 9) >= size_t(n); });
  marks([=] __host__ __device__(int x, int y) { return x != 77 && x % 3 < 2; });
  marks([=] __host__ __device__(int x, int y) { return x > 2 * n; });
}

__global__ void stride_through(int n, long long *out) {
  for (int i = global_index(); i < n; i += gridDim.x * blockDim.x)
    for (int k = 0; k < i % 4; k++)
      out[i] += i;
}

CASE(grid_stride_loops) {
  Array<long long> out(5000);
  stride_through<<<3, 96>>>(5000, out.data);
  EXPECT(out.is([](int i) { return i * (i % 4); }));
}

struct Mixed {
  char c;
  double table[5];
  short s;
};

__global__ void take_arguments(bool b, char c, Mixed mixed, float4 v, double d, double *out) {
  mixed.table[threadIdx.x] += 1;
  out[threadIdx.x] =
      b + c + mixed.c + mixed.table[threadIdx.x] + mixed.table[4] + mixed.s + v.w + d;
}

CASE(arguments_are_each_threads_own) {
  Array<double> out(4);
  take_arguments<<<1, 4>>>(true, -2, {3, {0, 10, 20, 30, 40}, -5}, make_float4(0, 0, 0, 6), 0.5,
                           out.data);
  EXPECT(out.is([](int i) { return 44.5 + 10 * i; }));
}

struct Shape {
  __device__ virtual int area() const = 0;
  __device__ virtual ~Shape() {}
};
struct Square : Shape {
  int side;
  __device__ Square(int side) : side(side) {}
  __device__ int area() const override { return side * side; }
};
__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ int negated(int n) { return -n; }
__device__ int (*const choices[])(int) = {fibonacci, negated};

__global__ void call_indirectly(int *out) {
  Shape *shape = new Square(threadIdx.x);
  out[threadIdx.x] = shape->area() + choices[threadIdx.x % 2](10);
  delete shape;
}

CASE(recursion_pointers_virtual_functions_and_the_heap) {
  Array<int> out(8);
  call_indirectly<<<1, 8>>>(out.data);
  EXPECT(out.is([](int i) { return i * i + (i % 2 ? -10 : 55); }));
}

__constant__ float weights[3] = {1, 2, 3};
__device__ int visits = 5;
__managed__ int shared_with_host = 7;

__global__ void use_variables(float *out) {
  out[threadIdx.x] = weights[threadIdx.x];
  atomicAdd(&visits, 1);
  atomicAdd(&shared_with_host, 2);
}

CASE(constant_device_and_managed_variables) {
  Array<float> out(3);
  float last = 9;
  int seen = 0;
  OK(hipMemcpyToSymbol(HIP_SYMBOL(weights), &last, sizeof last, 2 * sizeof last));
  shared_with_host += 10;
  use_variables<<<1, 3>>>(out.data);
  EXPECT(out.read() == std::vector<float>{1, 2, 9});
  OK(hipMemcpyFromSymbol(&seen, HIP_SYMBOL(visits), sizeof seen));
  EXPECT(seen == 8 && shared_with_host == 23);
}

struct Tally {
  int sum, low, high, bits, swapped;
  unsigned wrapped;
  float real;
  unsigned long long wide;
};

__global__ void tally_up(Tally *tally) {
  int i = global_index();
  atomicSub(&tally->sum, -i);
  atomicMin(&tally->low, -i);
  atomicMax(&tally->high, i);
  atomicOr(&tally->bits, 1 << i % 8);
  atomicInc(&tally->wrapped, 6);
  atomicAdd(&tally->real, 0.5f);
  atomicAdd(&tally->wide, 1ull << 32);
  for (int old = tally->swapped, was = old + 1; old != was;)
    was = old, old = atomicCAS(&tally->swapped, was, was + 2);
}

CASE(atomics) {
  Array<Tally> tally(1);
  tally_up<<<50, 100>>>(tally.data);
  Tally t = tally.read()[0];
  EXPECT(t.sum == 4999 * 2500 && t.low == -4999 && t.high == 4999 && t.bits == 255);
  EXPECT(t.swapped == 10000 && t.wrapped == 5000 % 7 && t.real == 2500 && t.wide == 5000ull << 32);
}

#define FORMULAS(x)                                                                                \
  sqrt(x), std::pow(x, 3), exp(x), log1p(x), sinf(x), std::cos(float(x)), atan2(x, 2.0), erf(x),   \
      tgamma(x), fmod(7.0, x), std::abs(-x), fmax(x, 1.0), floor(x), cbrt(x), j0(x),               \
      double(lround(x)), ldexp(x, 3), double(std::isnan(x)), double(abs(-3))

__global__ void evaluate(double x, double *out, double *parts) {
  double values[] = {FORMULAS(x)};
  memcpy(out, values, sizeof values);
  sincos(x, &parts[0], &parts[1]);
  parts[3] = modf(x, &parts[2]);
  parts[4] =
      rsqrt(4.0) + cospi(1.0) + min(x, 1.0f) + max(2u, 3u) + __saturatef(x) + __float2int_rn(2.5f);
  parts[5] =
      __popcll(0xff00ff00ffull) + __clz(1) + __ffs(8) + __brev(1u << 31) + __umulhi(1u << 31, 8);
}

CASE(maths) {
  double x = 1.75;
  std::vector<double> expected = {FORMULAS(x)}, more = {sin(x), cos(x), 1, 0.75, 6.5, 64};
  Array<double> out(expected.size()), parts(more.size());
  evaluate<<<1, 1>>>(x, out.data, parts.data);
  std::vector<double> got = out.read(), got_more = parts.read();
  for (size_t i = 0; i < got.size(); i++)
    EXPECT(fabs(got[i] - expected[i]) < 1e-6);
  for (size_t i = 0; i < more.size(); i++)
    EXPECT(fabs(got_more[i] - more[i]) < 1e-6);
}

__global__ void swizzle(const float4 *in, double2 *out) {
  float4 v = in[threadIdx.x];
#ifdef __HIP_PLATFORM_AMD__
  v = (2 * v + v - float4(0, 0, 0, 0)) / 3;
#endif
  dim3 block = blockDim;
  out[threadIdx.x] = make_double2(v.w * block.x, v.x);
}

CASE(vector_types) {
  EXPECT(alignof(float4) == 16 && sizeof(float3) == 12 && alignof(short2) == 4);
  Array<float4> in(std::vector<float4>{{1, 2, 3, 4}, {5, 6, 7, 8}});
  Array<double2> out(2);
  swizzle<<<1, 2>>>(in.data, out.data);
  EXPECT(out.read()[1].x == 16 && out.read()[1].y == 5);
}

__global__ void speak() { printf("%s %d %.2f %lld\n", "thread", threadIdx.x, 0.5f, 1ll << 40); }

CASE(printing) {
  speak<<<1, 1>>>();
  OK(hipDeviceSynchronize());
}
