// Kernels with loops whose length is known only at launch. A release build has the threads of a
// row make each pass together where they all go round alike, and must tell where they do not.
// It does so for floating-point work; these sums are whole numbers, and so exact.
#include "support.h"

// Blocks too small for that, rows with a remainder, and rows of several wavefronts.
const int WIDTHS[] = {1, 19, 32, 43, 200};
constexpr int THREADS = 333;

template <class Formula> __global__ void apply(int *out, const int *in, int n, Formula formula) {
  int t = global_index();
  if (t < THREADS)
    out[t] = formula(t, in, n);
}

template <class Formula> void agrees_with_the_host(Formula formula) {
  std::vector<int> values = ramp<int>(THREADS * 10);
  for (int &value : values)
    value = value * 7 % 23;
  Array<int> in(values);
  for (int width : WIDTHS)
    for (int n : {0, 1, 9}) {
      Array<int> out(THREADS);
      apply<<<THREADS / width + 1, width>>>(out.data, in.data, n, formula);
      EXPECT(out.is([&](int t) { return formula(t, values.data(), n); }));
    }
}

#define FORMULA [] __host__ __device__(int t, const int *in, int n) -> int

CASE(a_triangle_with_an_index_from_the_outer_loop) {
  agrees_with_the_host(FORMULA {
    double sum = 0;
    for (int i = 0; i < n; i++) {
      int row = i * THREADS + t;
      for (int j = i; j < n; j++)
        sum += in[row + j] * in[j];
      sum = i - sum;
    }
    return sum;
  });
}

CASE(counters_that_swap_and_outlive_their_loop) {
  agrees_with_the_host(FORMULA {
    double sum = 0;
    int a = 1, b = 2, i = 0;
    do {
      int old = a;
      a = b, b += old;
      sum += in[t + a] - old;
    } while (++i < n);
    for (int j = 0; j < i; j++)
      sum += in[t + j] * b;
    return sum + a;
  });
}

CASE(a_counter_that_only_some_threads_advance) {
  agrees_with_the_host(FORMULA {
    int count = 0;
    double sum = 0;
    for (int i = 0; i < n; i++) {
      sum += count;
      if (in[t + i] % 3 == 0)
        continue;
      count += 1, sum -= in[i * THREADS + t];
    }
    return sum;
  });
}

CASE(threads_leave_a_loop_at_different_passes) {
  agrees_with_the_host(FORMULA {
    double sum = 0;
    for (int i = 0; i < n; i++) {
      if (in[t + i] == 5)
        break;
      for (int j = 0; j < n; j++)
        sum += in[t + j] + i;
      if ((int)sum % 11 == 0)
        return -i;
    }
    return sum;
  });
}

CASE(an_inner_loop_for_some_threads_or_of_their_own_length) {
  agrees_with_the_host(FORMULA {
    double sum = 0;
    for (int i = 0; i < n; i++) {
      if ((t / 20 + i) % 3)
        for (int j = 0; j < n; j++)
          sum += in[t + j] * i;
      for (int j = t % 4; j < n; j++)
        sum += j;
      sum = i - sum;
    }
    return sum;
  });
}

CASE(loops_that_part_the_threads_and_read_no_memory) {
  agrees_with_the_host(FORMULA {
    double sum = t;
    for (int left = t % 5 + n; left > 0; left--)
      sum = 2 * sum + 1;
    for (int i = 0; i < n; i++) {
      sum += in[t + i];
      if (t % 3 == 0)
        for (int j = 0; j < n; j++)
          sum = j - sum;
    }
    return sum;
  });
}

__global__ void product(const int *a, const int *b, int *c, int n) {
  extern __shared__ int tiles[];
  int x = threadIdx.x, y = threadIdx.y, side = blockDim.x;
  int column = blockIdx.x * side + x, row = blockIdx.y * side + y;
  double sum = 0;
  int *left = tiles, *right = tiles + side * side;
  for (int start = 0; start < n; start += side) {
    left[y * side + x] = a[row * n + start + x];
    right[y * side + x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < side; k++)
      sum += left[y * side + k] * right[k * side + x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

CASE(a_loop_between_barriers) {
  const int n = 36;
  Array<int> a(ramp<int>(n * n)), c(n * n);
  for (int side : {4, 12, 18}) {
    dim3 tiles(n / side, n / side), tile(side, side);
    product<<<tiles, tile, 2 * side * side * sizeof(int)>>>(a.data, a.data, c.data, n);
    EXPECT(c.is([](int at) {
      double sum = 0;
      for (int k = 0; k < n; k++)
        sum += (at / n * n + k) * (k * n + at % n);
      return sum;
    }));
  }
}

__global__ void pass_on(int *out, int n) {
  float value = threadIdx.x;
  for (int round = 0; round < n; round++) {
    if (threadIdx.x < 16)
      for (int i = 0; i < n; i++)
        value += 100;
    value = __shfl_xor(value, 16);
  }
  out[threadIdx.x] = value;
}

CASE(a_shuffle_waits_for_the_lanes_in_a_loop) {
  Array<int> out(32);
  pass_on<<<1, 32>>>(out.data, 3);
  EXPECT(out.is([](int t) { return (t ^ 16) + (t < 16 ? 300 : 600); }));
}

__global__ void one_at_a_time(int *lock, float *cells, int n) {
  for (bool done = false; !done;)
    if (atomicCAS(lock, 0, 1) == 0) {
      for (int i = 0; i < n; i++)
        cells[threadIdx.x] += i;
      atomicExch(lock, 0);
      done = true;
    }
}

CASE(a_loop_under_a_lock) {
  Array<int> lock(1);
  Array<float> cells(32);
  one_at_a_time<<<1, 32>>>(lock.data, cells.data, 5);
  EXPECT(cells.is([](int) { return 10; }));
}

// Across a barrier, `stride` is the same in a row but not in the block, and `own` in neither.
__global__ void strides(int *out, int passes) {
  int stride = 1, own = 0;
  for (int pass = 0; pass < passes; pass++) {
    stride += threadIdx.y;
    if (threadIdx.x < stride)
      own += stride;
    __syncthreads();
  }
  out[threadIdx.y * blockDim.x + threadIdx.x] = 1000 * own + stride;
}

CASE(what_only_a_row_holds_alike_across_a_barrier) {
  Array<int> out(20 * 3);
  strides<<<1, dim3(20, 3)>>>(out.data, 4);
  EXPECT(out.is([](int t) {
    int stride = 1, own = 0;
    for (int pass = 0; pass < 4; pass++)
      stride += t / 20, own += t % 20 < stride ? stride : 0;
    return 1000 * own + stride;
  }));
}
