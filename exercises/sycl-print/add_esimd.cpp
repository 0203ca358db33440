// The same sum with Intel's explicit SIMD extension: each work-item adds a whole vector of lanes.

#include <iostream>
#include <sycl/ext/intel/esimd.hpp>
#include <sycl/sycl.hpp>

namespace esimd = sycl::ext::intel::esimd;

int main() {
  constexpr int n = 256, lanes = 32;
  sycl::queue queue;
  float *a = sycl::malloc_shared<float>(n, queue);
  float *b = sycl::malloc_shared<float>(n, queue);
  float *c = sycl::malloc_shared<float>(n, queue);
  for (int i = 0; i < n; i++) {
    a[i] = i;
    b[i] = 2 * i;
  }

  queue.submit([&](sycl::handler &handler) {
    sycl::stream out(1024, 80, handler);
    handler.parallel_for(sycl::range<1>(n / lanes), [=](sycl::id<1> id) SYCL_ESIMD_KERNEL {
      int first = id[0] * lanes;
      esimd::simd<float, lanes> left(a + first), right(b + first);
      esimd::simd<float, lanes> sum = left + right;
      sum.copy_to(c + first);
      out << "c[" << first << "] = " << c[first] << sycl::endl;
    });
  });
  queue.wait();

  int wrong = 0;
  for (int i = 0; i < n; i++)
    wrong += c[i] != a[i] + b[i];
  std::cout << (wrong == 0 ? "Passed" : "Failed") << std::endl;

  for (float *vector : {a, b, c})
    sycl::free(vector, queue);
  return wrong != 0;
}
