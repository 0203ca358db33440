#include <sycl/ext/intel/esimd.hpp>
#include <sycl/sycl.hpp>

namespace experimental = sycl::ext::oneapi::experimental;

int main() {
  sycl::queue queue;
  float *data = sycl::malloc_shared<float>(16, queue);
  queue.submit([&](sycl::handler &handler) {
#ifdef STREAM
    sycl::stream out(256, 80, handler);
#endif
    handler.single_task([=]() SYCL_ESIMD_KERNEL {
      sycl::ext::intel::esimd::simd<float, 16> lanes(data);
#ifdef STREAM
      out << "here";
#endif
      experimental::printf("%f %f\n", float(lanes[0]), data[0]);
      experimental::printf("%d %f\n", 1, lanes[1]); // uncast
    });
  });
  queue.wait();
}
