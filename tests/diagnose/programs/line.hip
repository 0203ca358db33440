// A periodic line whose exchange is written out in the loop over time, one value at a time.
#include <cmath>
#include <cstdio>
#include <hip/hip_runtime.h>
#include <mpi.h>
#include <vector>

__global__ void smooth(const double *u, double *next, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x + 1;
  if (i <= n)
    next[i] = 0.5 * u[i] + 0.25 * (u[i - 1] + u[i + 1]);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  int n = 256 / size, left = (rank + size - 1) % size, right = (rank + 1) % size;
  std::vector<double> host(n + 2);
  for (int i = 1; i <= n; i++)
    host[i] = 2 + sin(0.3 * (rank * n + i));
  double *u, *next, in[2], out[2];
  hipMalloc(&u, (n + 2) * sizeof(double));
  hipMalloc(&next, (n + 2) * sizeof(double));
  hipMemcpy(u, host.data(), (n + 2) * sizeof(double), hipMemcpyHostToDevice);
  for (int step = 1; step <= 20; step++) {
    hipMemcpy(out, u + 1, sizeof(double), hipMemcpyDeviceToHost);
    hipMemcpy(out + 1, u + n, sizeof(double), hipMemcpyDeviceToHost); // pack
    MPI_Sendrecv(out, 1, MPI_DOUBLE, left, 0, in + 1, 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Sendrecv(out + 1, 1, MPI_DOUBLE, right, 1, in, 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    hipMemcpy(u, in, sizeof(double), hipMemcpyHostToDevice); // unpack
    hipMemcpy(u + n + 1, in + 1, sizeof(double), hipMemcpyHostToDevice);
    smooth<<<(n + 63) / 64, 64>>>(u, next, n);
    std::swap(u, next);
  }
  hipMemcpy(host.data(), u, (n + 2) * sizeof(double), hipMemcpyDeviceToHost);
  double sum = 0, total;
  for (int i = 1; i <= n; i++)
    sum += host[i] * host[i];
  MPI_Reduce(&sum, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0)
    printf("total %.9f\n", total);
  MPI_Finalize();
}
