// Threads that work together. It holds on any device, with wavefronts of 32 or 64.
#include "support.h"

#include <hip/hip_cooperative_groups.h>

#ifdef __CUDACC__
constexpr unsigned ALL = ~0u;
#else
constexpr unsigned long long ALL = ~0ull;
#endif

static int wavefront() {
  hipDeviceProp_t device;
  OK(hipGetDeviceProperties(&device, 0));
  return device.warpSize;
}

__global__ void tree_sum(const int *in, int *out) {
  extern __shared__ int partial[];
  partial[threadIdx.x] = in[global_index()];
  __syncthreads();
  for (int half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x < half)
      partial[threadIdx.x] += partial[threadIdx.x + half];
    __syncthreads();
  }
  if (threadIdx.x == 0)
    out[blockIdx.x] = partial[0];
}

CASE(dynamic_shared_memory) {
  Array<int> in(ramp<int>(4096));
  for (int size : {1, 16, 256, 1024}) {
    Array<int> out(4096 / size);
    tree_sum<<<4096 / size, size, size * sizeof(int)>>>(in.data, out.data);
    EXPECT(out.is([=](int block) { return block * size * size + size * (size - 1) / 2; }));
  }
}

__global__ void transpose(const float *in, float *out, int n) {
  __shared__ float tile[12][13];
  int x = blockIdx.x * 12, y = blockIdx.y * 12;
  if (x + threadIdx.x < n && y + threadIdx.y < n)
    tile[threadIdx.y][threadIdx.x] = in[(y + threadIdx.y) * n + x + threadIdx.x];
  __syncthreads();
  if (y + threadIdx.x < n && x + threadIdx.y < n)
    out[(x + threadIdx.y) * n + y + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

CASE(tiles_in_two_dimensions) {
  Array<float> in(ramp<float>(50 * 50)), out(50 * 50);
  transpose<<<dim3(5, 5), dim3(12, 12)>>>(in.data, out.data, 50);
  EXPECT(out.is([](int i) { return i % 50 * 50 + i / 50; }));
}

__device__ __attribute__((noinline)) int rotate(int *ring, int value, int times) {
  ring[threadIdx.x] = value;
  __syncthreads();
  value = ring[(threadIdx.x + 1) % blockDim.x];
  __syncthreads();
  return times > 1 ? rotate(ring, value, times - 1) : value;
}
__device__ int (*rotator)(int *, int, int) = rotate;

__global__ void rotate_through_pointer(int *out) {
  __shared__ int ring[100];
  out[global_index()] = rotator(ring, global_index(), 3);
}

CASE(barriers_behind_pointers_and_recursion) {
  Array<int> out(200);
  rotate_through_pointer<<<2, 100>>>(out.data);
  EXPECT(out.is([](int i) { return i / 100 * 100 + (i + 3) % 100; }));
}

__global__ void keep_locals(int *out) {
  int own[5];
  for (int k = 0; k < 5; k++)
    own[k] = threadIdx.x * k;
  int odd = __syncthreads_count(threadIdx.x % 2);
  int votes = __syncthreads_and(threadIdx.x < 70) + 2 * __syncthreads_and(threadIdx.x < 69) +
              4 * __syncthreads_or(threadIdx.x == 69);
  out[threadIdx.x] = own[threadIdx.x % 5] + 1000 * odd + 100000 * votes;
}

CASE(locals_survive_barriers_that_count) {
  Array<int> out(70);
  keep_locals<<<1, 70>>>(out.data);
  EXPECT(out.is([](int i) { return i * (i % 5) + 535000; }));
}

__global__ void shuffle(double *sum, int *up, int *across, int *picked) {
  int i = threadIdx.x + blockDim.x * threadIdx.y;
  double total = i;
  for (int step = warpSize / 2; step > 0; step /= 2)
    total += __shfl_down_sync(ALL, total, step);
  sum[i] = __shfl_sync(ALL, total, 0);
  up[i] = __shfl_up_sync(ALL, i, 3, 16);
  across[i] = __shfl_xor_sync(ALL, i, 5);
  picked[i] = __shfl_sync(ALL, i, 10, 8);
}

CASE(shuffles) {
  int width = wavefront();
  Array<double> sum(128);
  Array<int> up(128), across(128), picked(128);
  shuffle<<<1, dim3(16, 8)>>>(sum.data, up.data, across.data, picked.data);
  EXPECT(sum.is([=](int i) { return i / width * width * width + width * (width - 1) / 2; }));
  EXPECT(up.is([](int i) { return i % 16 < 3 ? i : i - 3; }));
  EXPECT(across.is([](int i) { return i ^ 5; }));
  EXPECT(picked.is([](int i) { return i / 8 * 8 + 2; }));
}

__global__ void vote(int *out) {
  int lane = threadIdx.x % warpSize, result = 0;
  auto thirds = __ballot_sync(ALL, lane % 3 == 0);
  if (lane % 3 == 0)
    result = __popcll(__ballot_sync(thirds, lane < 7));
  result += 10 * __any_sync(ALL, lane == 9) + 100 * __all_sync(ALL, lane < 9);
  out[threadIdx.x] = result + 1000 * __popcll(__match_any_sync(ALL, lane / 4)) +
                     10000 * __reduce_max_sync(ALL, lane % 7);
}

CASE(votes_in_and_after_a_branch) {
  int width = wavefront();
  Array<int> out(128);
  vote<<<1, 128>>>(out.data);
  EXPECT(out.is([=](int i) { return 64010 + (i % width % 3 == 0 ? 3 : 0); }));
}

__global__ void sum_tiles(int *out) {
  namespace groups = cooperative_groups;
  groups::thread_block block = groups::this_thread_block();
  auto tile = groups::tiled_partition<8>(block);
  int sum = block.thread_rank();
  for (int step = 4; step > 0; step /= 2)
    sum += tile.shfl_xor(sum, step);
  block.sync();
  out[block.thread_rank()] = sum + 1000 * tile.ballot(tile.thread_rank() == 2);
}

CASE(groups_within_a_block) {
  Array<int> out(96);
  sum_tiles<<<1, 96>>>(out.data);
  EXPECT(out.is([](int i) { return i / 8 * 64 + 4028; }));
}

__global__ void last_block_sums(int *partial, unsigned *finished, int *total) {
  __shared__ bool is_last;
  if (threadIdx.x == 0) {
    partial[blockIdx.x] = blockIdx.x;
    __threadfence();
    is_last = atomicInc(finished, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last)
    atomicAdd(total, ((volatile int *)partial)[threadIdx.x]);
}

CASE(a_fence_hands_data_to_the_last_block) {
  Array<int> partial(96), total(1);
  Array<unsigned> finished(1);
  last_block_sums<<<96, 96>>>(partial.data, finished.data, total.data);
  EXPECT(total.read()[0] == 48 * 95);
}

__global__ void wait_for_later_wavefront(volatile int *flag, int *out) {
  if (threadIdx.x == 0) {
    while (*flag == 0) {
    }
    *out = *flag;
  }
  if (threadIdx.x == 127)
    *flag = 4;
}

CASE(one_wavefront_spins_on_another) {
  Array<int> flag(1), out(1);
  wait_for_later_wavefront<<<1, 128>>>(flag.data, out.data);
  EXPECT(out.read()[0] == 4);
}

__global__ void pass_along(int *out) {
  __shared__ int ring[32];
  ring[threadIdx.x] = threadIdx.x;
  __syncwarp();
  out[threadIdx.x] = ring[31 - threadIdx.x];
}

CASE(lanes_meet_by_name) {
  Array<int> out(32);
  pass_along<<<1, 32>>>(out.data);
  EXPECT(out.is([](int i) { return 31 - i; }));
}
