// Prints the nanoseconds per element of some kernels, and of the plain loops that do the same.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <vector>

constexpr int SIDE = 1024, COUNT = SIDE * SIDE, BLOCK = 256;

__global__ void saxpy(int n, float a, const float *x, float *y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    y[i] = a * x[i] + y[i];
}

__global__ void stencil(int n, const float *in, float *out) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x > 0 && x < n - 1 && y > 0 && y < n - 1) {
    int i = y * n + x;
    out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
  }
}

__global__ void reduce(const float *in, float *sums) {
  __shared__ float partial[BLOCK];
  int t = threadIdx.x;
  partial[t] = in[blockIdx.x * blockDim.x + t];
  __syncthreads();
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (t < half)
      partial[t] += partial[t + half];
    __syncthreads();
  }
  if (t == 0)
    sums[blockIdx.x] = partial[0];
}

__global__ void filter(int n, int taps, const float *in, float *out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n - taps) {
    float sum = 0;
    for (int tap = 0; tap < taps; tap++)
      sum += in[tap] * in[i + tap];
    out[i] = sum;
  }
}

#define PLAIN __attribute__((noinline)) static void

PLAIN plain_saxpy(int n, float a, const float *x, float *y) {
  for (int i = 0; i < n; i++)
    y[i] = a * x[i] + y[i];
}

PLAIN plain_stencil(int n, const float *in, float *out) {
  for (int y = 1; y < n - 1; y++)
    for (int i = y * n + 1; i < y * n + n - 1; i++)
      out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
}

PLAIN plain_reduce(int n, const float *in, float *sums) {
  for (int block = 0; block < n / BLOCK; block++) {
    float sum = 0;
    for (int t = 0; t < BLOCK; t++)
      sum += in[block * BLOCK + t];
    sums[block] = sum;
  }
}

PLAIN plain_filter(int n, int taps, const float *in, float *out) {
  for (int i = 0; i < n - taps; i++) {
    float sum = 0;
    for (int tap = 0; tap < taps; tap++)
      sum += in[tap] * in[i + tap];
    out[i] = sum;
  }
}

// Processor time, so that other load on the machine counts for little.
template <class Action> static double nanoseconds(Action action) {
  timespec start, end;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &start);
  action();
  hipDeviceSynchronize();
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &end);
  return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / COUNT;
}

static double median(std::vector<double> all) {
  std::sort(all.begin(), all.end());
  return all[all.size() / 2];
}

int main(int argc, char **argv) {
  std::vector<float> in(COUNT), result(COUNT);
  for (int i = 0; i < COUNT; i++)
    in[i] = i % 7;
  // The plain loops run on the same memory, so that its placement favours neither.
  float *x, *y;
  hipHostMalloc(&x, sizeof(float) * COUNT);
  hipHostMalloc(&y, sizeof(float) * COUNT);
  std::copy(in.begin(), in.end(), x);

  auto compare = [&](const char *name, auto kernel, auto plain) {
    std::fill(y, y + COUNT, 0), nanoseconds(kernel), std::copy(y, y + COUNT, result.begin());
    std::fill(y, y + COUNT, 0), plain();
    if (!std::equal(y, y + COUNT, result.begin()))
      printf("%s is wrong\n", name), exit(1);
    std::vector<double> ours, theirs;
    for (int round = 0; round < (argc > 1 ? atoi(argv[1]) : 30); round++) {
      ours.push_back(nanoseconds(kernel));
      theirs.push_back(nanoseconds(plain));
    }
    printf("%s %g %g\n", name, median(ours), median(theirs));
  };
  dim3 tiles(SIDE / 16, SIDE / 16), tile(16, 16);
  compare(
      "saxpy", [&] { hipLaunchKernelGGL(saxpy, COUNT / BLOCK, BLOCK, 0, 0, COUNT, 2, x, y); },
      [&] { plain_saxpy(COUNT, 2, x, y); });
  compare(
      "stencil", [&] { hipLaunchKernelGGL(stencil, tiles, tile, 0, 0, SIDE, x, y); },
      [&] { plain_stencil(SIDE, x, y); });
  compare(
      "reduction", [&] { hipLaunchKernelGGL(reduce, COUNT / BLOCK, BLOCK, 0, 0, x, y); },
      [&] { plain_reduce(COUNT, x, y); });
  // Not a constant, so that neither loop is unrolled.
  volatile int taps = 64;
  compare(
      "filter", [&] { hipLaunchKernelGGL(filter, COUNT / BLOCK, BLOCK, 0, 0, COUNT, taps, x, y); },
      [&] { plain_filter(COUNT, taps, x, y); });
  // A short loop in small blocks.
  taps = 2;
  compare(
      "narrow", [&] { hipLaunchKernelGGL(filter, COUNT / 2, 2, 0, 0, COUNT, taps, x, y); },
      [&] { plain_filter(COUNT, taps, x, y); });
}
