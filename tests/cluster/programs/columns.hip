// Each rank's last column becomes its right neighbour's ghosts. One row's is packed from too far
// in.
#include <hip/hip_runtime.h>
#include <mpi.h>

constexpr int n = 8;

__global__ void advance(double *u, int rank) {
  int cell = blockIdx.x * n + threadIdx.x;
  u[cell] += 100 * rank + cell; // advances
}

__global__ void pack(double *edge, const double *u) {
  int row = threadIdx.x, column = row == 5 ? n - 2 : n - 1;
  edge[row] = u[row * n + column]; // packs
}

int main(int argc, char **argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  double *u, *edge, outgoing[n], ghosts[n];
  hipMalloc(&u, n * sizeof ghosts);
  hipMalloc(&edge, sizeof ghosts);
  hipMemset(u, 0, n * sizeof ghosts);
  for (int step = 0; step < 4; step++) {
    advance<<<n, n>>>(u, rank);
    pack<<<1, n>>>(edge, u);
    hipMemcpy(outgoing, edge, sizeof outgoing, hipMemcpyDeviceToHost);
    MPI_Sendrecv(outgoing, n, MPI_DOUBLE, (rank + 1) % size, 0, ghosts, n, MPI_DOUBLE,
                 MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD); // exchanged
  }
  MPI_Finalize();
}
