// Smooths a parabola with a three-point mean, on a SYCL device.
// Usage: smooth_sycl [points]

#include <cstdio>
#include <cstdlib>
#include <sycl/sycl.hpp>
#include <vector>

int main(int argc, char **argv) {
  int n = argc > 1 ? std::atoi(argv[1]) : 1000;
  std::vector<double> rough(n), even(n);
  for (int i = 0; i < n; i++)
    rough[i] = double(i) * i;

  sycl::queue queue{sycl::property::queue::in_order()};
  double *device_rough = sycl::malloc_device<double>(n, queue);
  double *device_even = sycl::malloc_device<double>(n, queue);
  queue.copy(rough.data(), device_rough, n);
  queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> id) {
    int i = id[0];
    int left = i > 0 ? i - 1 : i, right = i < n - 1 ? i + 1 : i;
    device_even[i] = (device_rough[left] + device_rough[i] + device_rough[right]) / 3;
  });
  queue.wait();

  std::printf("middle of %d points: %.4f\n", n, even[n / 2]);
  sycl::free(device_rough, queue);
  sycl::free(device_even, queue);
  return 0;
}
