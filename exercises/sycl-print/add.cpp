// Adds two vectors in unified shared memory, and has the device show a few of the sums.
// Usage: add [scale]

#include <cstdlib>
#include <iostream>
#include <sycl/sycl.hpp>

int main(int argc, char **argv) {
  const int n = 1 << 18, every = n / 4;
  const int scale = argc > 1 ? std::atoi(argv[1]) : 2;
  sycl::queue queue;
  int *a = sycl::malloc_shared<int>(n, queue);
  int *b = sycl::malloc_shared<int>(n, queue);
  int *c = sycl::malloc_shared<int>(n, queue);
  for (int i = 0; i < n; i++) {
    a[i] = i;
    b[i] = scale * i;
  }

  queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> id) {
    int i = id[0];
    c[i] = a[i] + b[i];
  });
  queue.wait();

  int wrong = 0;
  for (int i = 0; i < n; i++)
    wrong += c[i] != a[i] + b[i];

  queue.submit([&](sycl::handler &handler) {
    sycl::stream out(1024, 80, handler);
    handler.parallel_for(sycl::range<1>(n), [=](sycl::id<1> id) {
      int i = id[0];
      if (i % every == every - 1)
        out << "c[" << i << "] = " << c[i] << sycl::endl;
    });
  });
  std::cout << (wrong == 0 ? "Passed" : "Failed") << std::endl;

  queue.wait();
  for (int *vector : {a, b, c})
    sycl::free(vector, queue);
  return wrong != 0;
}
