// Launches that look short, and an order of threads that shows. The argument picks one.
#include <cstdio>
#include <hip/hip_runtime.h>
#include <string>

constexpr int n = 100;

__global__ void bounded(double *u, int first) {
  int i = first + blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    u[i] = i;
}

__global__ void striding(double *u) {
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
    u[i] += i;
}

__global__ void exact(double *u) { u[blockIdx.x * blockDim.x + threadIdx.x] = 1; }

__global__ void queued(double *u, int *count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n)
    u[atomicAdd(count, 1)] = 0.5 * i;
}

int main(int, char **argv) {
  std::string which = argv[1];
  double *u, all[n], sum = 0;
  int *count;
  hipMalloc(&u, sizeof all);
  hipMalloc(&count, sizeof(int));
  hipMemset(u, 0, sizeof all);
  hipMemset(count, 0, sizeof(int));
  int blocks = n / 32; // SHORT
  if (which == "short")
    bounded<<<blocks, 32>>>(u, 0); // LAUNCH
  for (int first = 0; which == "parts" && first < n; first += 32)
    bounded<<<1, 32>>>(u, first);
  if (which == "stride")
    striding<<<2, 16>>>(u);
  if (which == "exact")
    exact<<<2, 16>>>(u);
  if (which == "queue")
    queued<<<4, 32>>>(u, count);
  hipMemcpy(all, u, sizeof all, hipMemcpyDeviceToHost);
  for (int i = 0; i < n; i++)
    sum += all[i] / (1 + i);
  std::printf("%g\n", sum);
  hipFree(u);
  hipFree(count);
}
