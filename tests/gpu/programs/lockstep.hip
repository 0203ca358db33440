// Code that is right only because the lanes of a wavefront run in lockstep.
#include "support.h"

__global__ void unrolled_sum(int *out) {
  __shared__ int cells[2 * warpSize];
  volatile int *s = cells;
  int t = threadIdx.x;
  s[t] = t;
  __syncthreads();
  if (t < warpSize)
    for (int step = warpSize; step > 0; step /= 2)
      s[t] += s[t + step];
  if (t == 0)
    *out = s[0];
}

CASE(the_volatile_reduction) {
  Array<int> out(1);
  unrolled_sum<<<1, 2 * warpSize>>>(out.data);
  EXPECT(out.read()[0] == warpSize * (2 * warpSize - 1));
}

__device__ int plus(int a, int b) { return a + b; }

template <int half> __device__ void fold(int *cells, int *out, int (*join)(int, int)) {
  if (threadIdx.x < half) {
    cells[threadIdx.x] = join(cells[threadIdx.x], cells[threadIdx.x + half]);
    if constexpr (half > 1)
      fold<half / 2>(cells, out, join);
    else
      *out = cells[0];
  }
}

__global__ void folded_sum(int *out) {
  __shared__ int cells[32];
  cells[threadIdx.x] = threadIdx.x;
  fold<16>(cells, out, plus);
}

CASE(plain_accesses_through_nested_calls) {
  Array<int> out(1);
  folded_sum<<<1, 32>>>(out.data);
  EXPECT(out.read()[0] == 496);
}

__global__ void take_turns(int *out) {
  __shared__ int token;
  if (threadIdx.x == 31)
    token = 1;
  int seen = 0;
  for (int turn = 0; turn < 8; turn++) {
    seen += token;
    if (threadIdx.x == 31 - turn)
      token = turn + 2;
  }
  out[threadIdx.x] = seen;
}

CASE(lanes_rejoin_after_branches_and_passes) {
  Array<int> out(32);
  take_turns<<<1, 32>>>(out.data);
  EXPECT(out.is([](int) { return 36; }));
}

__global__ void running_sums(volatile int *cells) {
  for (int step = 1; step < 32; step *= 2)
    if (threadIdx.x >= step)
      cells[threadIdx.x] += cells[threadIdx.x - step];
}

CASE(volatile_global_memory) {
  Array<int> cells(ramp<int>(32));
  running_sums<<<1, 32>>>(cells.data);
  EXPECT(cells.is([](int i) { return i * (i + 1) / 2; }));
}

__global__ void leave_early(int *out, int n) {
  __shared__ int cells[128];
  if (threadIdx.x >= n)
    return;
  cells[threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = cells[n - 1 - threadIdx.x];
}

CASE(threads_that_have_left_count_as_arrived) {
  Array<int> out(100);
  leave_early<<<1, 128>>>(out.data, 100);
  EXPECT(out.is([](int i) { return 99 - i; }));
}
