// Ranks pass device memory round a ring. With an argument, they do not wait for the kernel first.
#include <hip/hip_runtime.h>
#include <mpi.h>

#include <cstdio>

extern "C" int MPIX_Query_cuda_support();

// Large enough for MPI to copy straight between processes.
constexpr int COUNT = 1 << 17;

__global__ void fill(int *out, int value) { out[blockIdx.x * blockDim.x + threadIdx.x] = value; }

__global__ void total(const int *in, int *sum) {
  atomicAdd(sum, in[blockIdx.x * blockDim.x + threadIdx.x]);
}

int main(int argc, char **argv) {
  int rank, size, *sent, *received, *sum, all;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (!MPIX_Query_cuda_support())
    MPI_Abort(MPI_COMM_WORLD, 1);
  hipSetDevice(rank);
  hipMalloc(&sent, COUNT * sizeof(int));
  hipMalloc(&received, COUNT * sizeof(int));
  hipMalloc(&sum, sizeof(int));
  hipMemset(sum, 0, sizeof(int));

  fill<<<COUNT / 256, 256>>>(sent, rank + 1);
  if (argc == 1)
    hipDeviceSynchronize();
  MPI_Request request;
  MPI_Irecv(received, COUNT, MPI_INT, (rank + size - 1) % size, 0, MPI_COMM_WORLD, &request);
  MPI_Send(sent, COUNT, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD); // send
  MPI_Wait(&request, MPI_STATUS_IGNORE);

  total<<<COUNT / 256, 256>>>(received, sum);
  hipDeviceSynchronize();
  MPI_Allreduce(sum, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("mean %d\n", all / COUNT);
  MPI_Finalize();
}
