#include <cstdio>
#include <sycl/sycl.hpp>

int main() {
  const int n = 64;
  sycl::queue queue;
  float *shared = sycl::malloc_shared<float>(n, queue);
  float *device = sycl::malloc_device<float>(n, queue);
  for (int i = 0; i < n; i++)
    shared[i] = i;
  queue.copy(shared, device, n).wait();
  queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> id) {
    int i = id[0];
    float doubled = 2 * device[i];
    shared[i] = doubled; // in the kernel
  });
  queue.wait();
  std::printf("last %g", shared[n - 1]);
}
