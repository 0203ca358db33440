// Each rank computes z = a*x + y on its GPU, and checks the result on the host.
//
// Usage: saxpy [a [n]]
#include <hip/hip_runtime.h>
#include <mpi.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr int threads_per_block = 256;
constexpr int blocks = 2;

static void require(hipError_t status) {
  if (status != hipSuccess) {
    std::fprintf(stderr, "HIP error: %s\n", hipGetErrorString(status));
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

// There are fewer threads than values, so each thread strides through the arrays.
__global__ void fill(int n, float *x, float *y, float *z) {
  int first = blockIdx.x * blockDim.x + threadIdx.x;
  int stride = gridDim.x * blockDim.x;
  for (int i = first; i < n; i += stride) {
    x[i] = i;
    y[i] = 1.0f;
    z[i] = 0.0f;
  }
}

__global__ void saxpy(int n, float a, const float *x, const float *y, float *z) {
  int first = blockIdx.x * blockDim.x + threadIdx.x;
  int stride = gridDim.x * blockDim.x;
  int last = n - 1;
  for (int i = first; i < last; i += stride) {
    z[i] = a * x[i] + y[i];
  }
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  float a = argc > 1 ? std::atof(argv[1]) : 2.0f;
  int n = argc > 2 ? std::atoi(argv[2]) : 1024;

  int rank, devices;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  require(hipGetDeviceCount(&devices));
  require(hipSetDevice(rank % devices));

  float *x, *y, *z;
  require(hipMalloc(&x, n * sizeof(float)));
  require(hipMalloc(&y, n * sizeof(float)));
  require(hipMalloc(&z, n * sizeof(float)));

  fill<<<blocks, threads_per_block>>>(n, x, y, z);
  saxpy<<<blocks, threads_per_block>>>(n, a, x, y, z);
  require(hipGetLastError());

  std::vector<float> result(n);
  require(hipMemcpy(result.data(), z, n * sizeof(float), hipMemcpyDeviceToHost));

  int wrong = 0;
  double sum = 0.0;
  for (int i = 0; i < n; i++) {
    float expected = a * i + 1.0f;
    if (std::fabs(result[i] - expected) > 1e-5f * std::fabs(expected)) {
      wrong++;
    }
    sum += result[i];
  }
  std::printf("rank %d: %d of %d values wrong, sum %.1f\n", rank, wrong, n, sum);

  require(hipFree(x));
  require(hipFree(y));
  require(hipFree(z));
  MPI_Finalize();
  return 0;
}
