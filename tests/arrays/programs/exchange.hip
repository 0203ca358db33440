// A 2-D field of floats in device memory, in strips along x, with two layers of ghosts.
// The argument names a fault, which strikes rank 1's x- halo.
#include <hip/hip_runtime.h>
#include <mpi.h>

#include <string>
#include <vector>

constexpr int G = 2, TOTAL = 20, NY = 6;

__global__ void fill(float *u, int nx, int left, int step) {
  int i = threadIdx.x, j = blockIdx.x;
  u[i + G + (j + G) * (nx + 2 * G)] = left + i + 100 * j + 10000 * step;
}

__global__ void pack(const float *u, float *buffer, int nx, int edge, bool transposed) {
  int i = threadIdx.x, j = blockIdx.x;
  buffer[transposed ? j + i * NY : i + j * G] = u[edge + i + G + (j + G) * (nx + 2 * G)];
}

__global__ void unpack(float *u, const float *buffer, int nx, int edge) {
  int i = threadIdx.x, j = blockIdx.x;
  u[edge + i + G + (j + G) * (nx + 2 * G)] = buffer[i + j * G];
}

static void shift(float *buffer, int to, int from) {
  float sent[G * NY], received[G * NY] = {};
  (void)hipMemcpy(sent, buffer, sizeof sent, hipMemcpyDeviceToHost);
  MPI_Sendrecv(sent, G * NY, MPI_FLOAT, to, 0, received, G * NY, MPI_FLOAT, from, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  (void)hipMemcpy(buffer, received, sizeof received, hipMemcpyHostToDevice);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  (void)hipSetDevice(rank);
  const std::string fault = argc > 1 ? argv[1] : "";
  const int left = TOTAL * rank / size, nx = TOTAL * (rank + 1) / size - left;
  const int west = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  const int east = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;

  std::vector<float> host((nx + 2 * G) * (NY + 2 * G));
  const size_t bytes = host.size() * sizeof(float);
  float *u, *buffer, *freed;
  (void)hipMalloc(&u, bytes);
  (void)hipMalloc(&buffer, G * NY * sizeof(float));
  (void)hipMalloc(&freed, bytes);
  (void)hipFree(freed);
  (void)hipMemset(u, 0, bytes);
  for (int step = 1; step <= 5; step++) {
    (void)hipMemcpy(host.data(), u, bytes, hipMemcpyDeviceToHost);
    fill<<<NY, nx>>>(u, nx, left, step);
    int edge = nx - G;
    if (rank == 0 && fault == "shifted")
      edge--;
    if (rank == 0 && fault == "opposite-side")
      edge = 0;
    pack<<<NY, G>>>(u, buffer, nx, edge, rank == 0 && fault == "transposed");
    shift(buffer, east, west);
    bool skipped = fault == "never-written" || (fault == "previous-pass" && step == 3);
    if (rank > 1 || (rank == 1 && !skipped))
      unpack<<<NY, G>>>(u, buffer, nx, -G);
    pack<<<NY, G>>>(u, buffer, nx, 0, false);
    shift(buffer, west, east);
    if (east != MPI_PROC_NULL)
      unpack<<<NY, G>>>(u, buffer, nx, nx);
    (void)hipDeviceSynchronize();
    MPI_Barrier(MPI_COMM_WORLD); // exchanged
  }
  (void)hipFree(buffer);
  (void)hipFree(u);
  MPI_Finalize();
}
