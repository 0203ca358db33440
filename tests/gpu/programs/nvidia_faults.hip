// Mistakes that matter on NVIDIA's hardware, for compute-sanitizer to report.
#include "support.h"

__global__ void store_askew(char *bytes) { *(int *)(bytes + 1) = 1; }
CASE(misaligned) { store_askew<<<1, 1>>>(Array<char>(8).data); }

__global__ void meet_uninvited() {
  if (threadIdx.x <= 16)
    __syncwarp(0xffff);
}
CASE(lane_outside_the_mask) { meet_uninvited<<<1, 32>>>(); }

__global__ void some_lanes_wait(int *out) {
  if (threadIdx.x < 16)
    __syncthreads();
  out[threadIdx.x] = 1;
  __syncthreads();
}
CASE(barrier_for_half_a_warp) { some_lanes_wait<<<1, 32>>>(Array<int>(32).data); }

__global__ void stamp(int *out) { atomicAdd(&out[global_index()], 1); }
CASE(freed_and_not_reused) {
  int *stale = Array<int>(4).data;
  stamp<<<1, 4>>>(stale);
}

CASE(two_kernels_overrun) {
  Array<int> small(64);
  stamp<<<2, 33>>>(small.data);
  store_askew<<<1, 1>>>((char *)small.data + 255);
}
