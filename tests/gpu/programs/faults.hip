// A case for each mistake that the checkers know, and innocent cases that look like them.
#include "support.h"

template <class T> static T *fresh(int count) {
  T *pointer;
  OK(hipMalloc(&pointer, count * sizeof(T))); // allocation
  return pointer;
}

template <class T> static void copy_back(T *pointer, int count) {
  std::vector<T> host(count);
  hipMemcpy(host.data(), pointer, count * sizeof(T), hipMemcpyDeviceToHost); // copy back
}

template <class T> __global__ void fill(T *out, int first, int end) {
  int i = first + global_index();
  if (i < end)
    out[i] = 1; // fill
}

CASE(one_byte_too_far) { fill<<<1, 128>>>(fresh<char>(100), 0, 101); }
CASE(before_the_start) { fill<<<2, 64>>>(fresh<double>(100), -3, 100); }

CASE(far_beyond_and_harmless) {
  Array<int> small(1000), next(100000);
  fill<<<400, 256>>>(small.data, 0, 100000);
  EXPECT(next.is([](int) { return 0; }));
}

CASE(host_pointer) {
  int host[4] = {};
  fill<<<1, 4>>>(host, 0, 4);
  EXPECT(host[0] == 0);
}

CASE(copy_too_long) {
  char host[41] = {};
  EXPECT(hipMemcpy(fresh<int>(10), host, 41, hipMemcpyHostToDevice) != hipSuccess); // long copy
}

__global__ void overrun_shared(int *out) {
  __shared__ int tile[64], neighbour[1024];
  neighbour[threadIdx.x] = 0;
  tile[threadIdx.x] = 1; // static shared
}
CASE(static_shared_too_small) { overrun_shared<<<1, 1024>>>(nullptr); }

__device__ void put(float *cells) { cells[threadIdx.x] = 1; } // dynamic shared
__global__ void overrun_dynamic() {
  extern __shared__ float cells[];
  put(cells);
}
CASE(dynamic_shared_in_elements) { overrun_dynamic<<<1, 64, 64>>>(); }

__global__ void from_one(int *shifted) { shifted[threadIdx.x + 1] = 1; }
CASE(innocent_pointer_before_the_start) { from_one<<<1, 8>>>(fresh<int>(8) - 1); }

CASE(kernel_after_free) {
  int *stale = fresh<int>(64);
  OK(hipFree(stale)); // first free
  fill<<<1, 64>>>(fresh<int>(64), 0, 64);
  fill<<<1, 64>>>(stale, 0, 64);
}

CASE(freed_twice) {
  int *stale = fresh<int>(64);
  OK(hipFree(stale));
  EXPECT(hipFree(stale) != hipSuccess); // second free
}

__global__ void accumulate(int *values) { values[global_index()] += 1; } // accumulate

CASE(never_written) {
  int *values = fresh<int>(128), *copy = fresh<int>(128);
  OK(hipMemset(values, 0, 100 * sizeof(int)));
  OK(hipMemcpy(copy, values, 128 * sizeof(int), hipMemcpyDeviceToDevice));
  accumulate<<<2, 64>>>(copy);
}

__global__ void stale_shared(int *out) {
  __shared__ int value;
  if (global_index() == 0)
    value = 1;
  __syncthreads();
  out[global_index()] = value; // stale shared
}
CASE(shared_from_an_earlier_block) { stale_shared<<<2, 8>>>(fresh<int>(16)); }

CASE(grid_rounded_down) {
  float *out = fresh<float>(1000);
  fill<<<1000 / 64, 64>>>(out, 0, 1000);
  copy_back(out, 1000);
}

CASE(buffer_rounded_up) {
  float *out = fresh<float>(1024);
  fill<<<16, 64>>>(out, 0, 1000);
  copy_back(out, 1024);
}

struct Padded {
  double real;
  char tag;
};
__global__ void fill_padded(Padded *out, Padded *copy) {
  out[threadIdx.x].real = out[threadIdx.x].tag = 1;
  copy[threadIdx.x] = out[threadIdx.x];
}

CASE(innocent_padding) {
  Padded *out = fresh<Padded>(8);
  fill_padded<<<1, 8>>>(out, fresh<Padded>(8));
  copy_back(out, 8);
  char *rows;
  size_t pitch;
  OK(hipMallocPitch(&rows, &pitch, 100, 2));
  OK(hipMemset2D(rows, pitch, 0, 100, 2));
  copy_back(rows, 2 * pitch);
}

__global__ void reverse(int *out) {
  __shared__ int cells[128];
  cells[threadIdx.x] = 0;
  __syncthreads();
  cells[threadIdx.x] = threadIdx.x + 1;        // racing write
  out[threadIdx.x] = cells[127 - threadIdx.x]; // racing read
}
CASE(missing_barrier) { reverse<<<1, 128>>>(fresh<int>(128)); }

__global__ void count(int *total) { *total += 1; } // global count
CASE(blocks_add_without_atomics) { count<<<4, 1>>>(Array<int>(1).data); }
CASE(lanes_add_without_atomics) { count<<<1, 32>>>(Array<int>(1).data); }

__global__ void count_shared(bool atomically) {
  __shared__ int total;
  if (threadIdx.x == 0)
    total = 0;
  if (atomically) {
    atomicAdd(&total, 1); // early atomic
  } else {
    __syncthreads();
    total++; // shared count
  }
}
CASE(lanes_add_to_shared) { count_shared<<<1, 32>>>(false); }
CASE(atomics_before_the_reset_is_seen) { count_shared<<<1, 128>>>(true); }

__global__ void raise_flag(int *flag, char *bytes) {
  *flag = 1;
  bytes[global_index()] = threadIdx.x;
}
CASE(innocent_same_value_and_neighbouring_bytes) {
  raise_flag<<<3, 100>>>(fresh<int>(1), fresh<char>(300));
}

__global__ void half_waits(int *out) {
  if (threadIdx.x < 64)
    __syncthreads(); // half barrier
  out[threadIdx.x] = 1;
}
CASE(barrier_in_a_branch) { half_waits<<<1, 128>>>(fresh<int>(128)); }

__global__ void two_barriers() {
  if (threadIdx.x % 2 == 0)
    __syncthreads(); // even barrier
  else
    __syncthreads();
}
CASE(barrier_in_each_branch) { two_barriers<<<1, 128>>>(); }

__global__ void whole_block_waits(int *out) {
  if (blockIdx.x == 1)
    __syncthreads();
  out[global_index()] = 1;
}
CASE(innocent_barrier_in_a_uniform_branch) { whole_block_waits<<<2, 128>>>(fresh<int>(256)); }

CASE(host_reads_device) {
  Array<int> values(ramp<int>(8));
  EXPECT(values.data[3] == 3); // host read
}

static int *pinned(int count) {
  int *host;
  OK(hipHostMalloc(&host, count * sizeof(int)));
  return (int *)memset(host, 0, count * sizeof(int));
}

static hipStream_t new_stream() {
  hipStream_t stream;
  OK(hipStreamCreate(&stream));
  return stream;
}

CASE(host_reads_before_the_copy_lands) {
  Array<int> values(ramp<int>(8));
  int *host = pinned(8);
  OK(hipMemcpyAsync(host, values.data, 32, hipMemcpyDeviceToHost, new_stream()));
  EXPECT(host[5] == 0); // early read
  OK(hipDeviceSynchronize());
  EXPECT(host[5] == 5);
}

CASE(host_overwrites_what_is_being_sent) {
  Array<int> values(8);
  int *host = pinned(8);
  OK(hipMemcpyAsync(values.data, host, 32, hipMemcpyHostToDevice, new_stream()));
  EXPECT(host[1] == 0);
  host[1] = 7; // early write
  EXPECT(values.read()[1] == 7);
}

CASE(host_reads_managed_after_a_launch) {
  int *managed;
  OK(hipMallocManaged(&managed, 256));
  fill<<<1, 64>>>(managed, 0, 64);
  printf("%d\n", managed[0]); // managed read
}

CASE(kernel_in_another_stream) {
  Array<int> values(64);
  int *host = pinned(64);
  host[0] = 9;
  OK(hipMemcpyAsync(values.data, host, 256, hipMemcpyHostToDevice, new_stream()));
  accumulate<<<1, 64, 0, new_stream()>>>(values.data);
}

CASE(copy_ignores_a_non_blocking_stream) {
  hipStream_t stream;
  OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  int *values = fresh<int>(64);
  fill<<<1, 64, 0, stream>>>(values, 0, 64);
  copy_back(values, 64);
}

CASE(innocent_default_stream_waits) {
  int *values = fresh<int>(64);
  fill<<<1, 64, 0, new_stream()>>>(values, 0, 64);
  copy_back(values, 64);
}

CASE(ignored_launch_error) {
  fill<<<1, 2048>>>(fresh<int>(2048), 0, 2048); // big block
  OK(hipDeviceSynchronize());
  OK(hipGetLastError());
}

CASE(ignored_launch_error_then_abort) {
  overrun_dynamic<<<1, 1, 1 << 20>>>(); // much shared
  abort();
}

__global__ void insist(int limit) { assert(threadIdx.x < limit); } // assertion
CASE(failed_assertion) { insist<<<1, 8>>>(5); }
