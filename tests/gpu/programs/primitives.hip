// Sorts, scans and reductions of rocPRIM, held against the standard library's.
#include "support.h"
#include <numeric>
#include <rocprim/rocprim.hpp>
#include <vector>

constexpr int COUNT = 5003;

// Runs an algorithm twice, as rocPRIM wants, and gives its first `results` outputs.
template <class Algorithm>
std::vector<int> on_device(const std::vector<int> &input, int results, Algorithm algorithm) {
  int *in, *out;
  void *scratch = nullptr;
  size_t bytes;
  hipMalloc(&in, COUNT * sizeof *in), hipMalloc(&out, COUNT * sizeof *out);
  hipMemcpy(in, input.data(), COUNT * sizeof *in, hipMemcpyHostToDevice);
  algorithm(scratch, bytes, in, out);
  hipMalloc(&scratch, bytes);
  algorithm(scratch, bytes, in, out);
  std::vector<int> output(results);
  hipMemcpy(output.data(), out, results * sizeof *out, hipMemcpyDeviceToHost);
  return output;
}
#define RUN(results, name, ...)                                                                    \
  on_device(values, results, [](void *scratch, size_t &bytes, int *in, int *out) {                 \
    return rocprim::name(scratch, bytes, in, out, __VA_ARGS__);                                    \
  })

std::vector<int> scattered() {
  std::vector<int> values(COUNT);
  for (int i = 0; i < COUNT; i++)
    values[i] = i * 7919 % 1009 - 500;
  return values;
}

CASE(reduction) {
  auto values = scattered();
  EXPECT(RUN(1, reduce, COUNT)[0] == std::accumulate(values.begin(), values.end(), 0));
}

CASE(scan) {
  auto values = scattered(), sums = RUN(COUNT, inclusive_scan, COUNT);
  std::partial_sum(values.begin(), values.end(), values.begin());
  EXPECT(sums == values);
}

CASE(sorts) {
  auto values = scattered();
  auto by_radix = RUN(COUNT, radix_sort_keys, COUNT), merged = RUN(COUNT, merge_sort, COUNT);
  std::sort(values.begin(), values.end());
  EXPECT(by_radix == values && merged == values);
}
