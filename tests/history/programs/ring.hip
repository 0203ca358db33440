// A periodic line of floats on the device, whose ghosts go through the host.
#include <hip/hip_runtime.h>
#include <mpi.h>

constexpr int n = 16;

__global__ void advance(float *u, int rank) {
  int i = threadIdx.x + 1;
  u[i] = 0.5f * u[i] + rank + i; // advance
}

__global__ void pack(float *edge, const float *u) {
  edge[0] = u[n]; // pack
}

__global__ void unpack(float *u, const float *edge) {
  u[0] = edge[0]; // unpack
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, ranks;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  float *u, *edge, outgoing, incoming;
  hipMalloc(&u, (n + 2) * sizeof(float));
  hipMalloc(&edge, sizeof(float));
  hipMemset(u, 0, (n + 2) * sizeof(float));
  int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
  for (int step = 0; step < 5; step++) {
    advance<<<1, n>>>(u, rank);
    pack<<<1, 1>>>(edge, u);
    hipMemcpy(&outgoing, edge, sizeof(float), hipMemcpyDeviceToHost);
    MPI_Request request;
    MPI_Irecv(&incoming, 1, MPI_FLOAT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
    MPI_Send(&outgoing, 1, MPI_FLOAT, right, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    hipMemcpy(edge, &incoming, sizeof(float), hipMemcpyHostToDevice);
    unpack<<<1, 1>>>(u, edge);
  }
  hipDeviceSynchronize();
  MPI_Finalize();
  return left < 0;
}
