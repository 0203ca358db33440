// A damped membrane in single precision. Strips of columns, packed by kernels and staged on the
// host.
#include <cmath>
#include <cstdio>
#include <hip/hip_runtime.h>
#include <mpi.h>
#include <vector>

constexpr int total_x = 44, ny = 18, steps = 10, side = 4, lanes = 16;

__global__ void start(float *u, int nx, int first_x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x + 1, j = blockIdx.y * blockDim.y + threadIdx.y + 1;
  if (i > nx || j > ny)
    return;
  float x = float(first_x + i) / total_x;
  u[j * (nx + 2) + i] = sinf(9 * x + 0.4f * j) * (0.5f + x);
}

__global__ void pack(const float *a, float *send_low, float *send_high, int nx) {
  int j = blockIdx.x * blockDim.x + threadIdx.x;
  if (j < ny) {
    send_low[j] = a[(j + 1) * (nx + 2) + 1];
    send_high[j] = a[(j + 1) * (nx + 2) + nx];
  }
}

__global__ void unpack(float *a, const float *recv_side, int column, int nx) {
  int j = blockIdx.x * blockDim.x + threadIdx.x;
  if (j < ny)
    a[(j + 1) * (nx + 2) + column] = recv_side[j];
}

__global__ void push(const float *u, float *v, int nx, int first_x) {
  int i = blockIdx.x * blockDim.x + threadIdx.x + 1, j = blockIdx.y * blockDim.y + threadIdx.y + 1;
  if (i > nx || j > ny)
    return;
  int c = j * (nx + 2) + i;
  float tension = 0.1f + 0.004f * (first_x + i);
  float bend = u[c - 1] + u[c + 1] + u[c - nx - 2] + u[c + nx + 2] - 4 * u[c]; // USES u
  v[c] = 0.99f * v[c] + tension * bend;
}

__global__ void move(float *u, const float *v, int nx) {
  int i = blockIdx.x * blockDim.x + threadIdx.x + 1, j = blockIdx.y * blockDim.y + threadIdx.y + 1;
  if (i > nx || j > ny)
    return;
  int c = j * (nx + 2) + i;
  u[c] += 0.8f * v[c] + 0.1f * (v[c - 1] + v[c + 1]); // USES v
}

__global__ void measure(const float *u, double *rows, int nx) {
  __shared__ double part[lanes];
  int t = threadIdx.x;
  part[t] = 0;
  for (int i = t + 1; i <= nx; i += lanes)
    part[t] += double(u[(blockIdx.x + 1) * (nx + 2) + i]) * u[(blockIdx.x + 1) * (nx + 2) + i];
  for (int half = lanes / 2; half > 0; half /= 2) {
    __syncthreads();
    if (t < half)
      part[t] += part[t + half];
  }
  if (t == 0)
    rows[blockIdx.x] = part[0];
}

static int nx, west, east;
static float *staged;

static void exchange(float *a) {
  std::vector<float> send_all(2 * ny), recv_all(2 * ny);
  int blocks = (ny + side - 1) / side;
  pack<<<blocks, side>>>(a, staged, staged + ny, nx);
  hipMemcpy(&send_all[0], staged, 2 * ny * sizeof(float), hipMemcpyDeviceToHost);
  MPI_Request r[4];
  MPI_Irecv(&recv_all[0], ny, MPI_FLOAT, west, 1, MPI_COMM_WORLD, &r[0]);
  MPI_Irecv(&recv_all[ny], ny, MPI_FLOAT, east, 2, MPI_COMM_WORLD, &r[1]);
  MPI_Isend(&send_all[ny], ny, MPI_FLOAT, east, 1, MPI_COMM_WORLD, &r[2]);
  MPI_Isend(&send_all[0], ny, MPI_FLOAT, west, 2, MPI_COMM_WORLD, &r[3]);
  MPI_Waitall(4, r, MPI_STATUSES_IGNORE);
  hipMemcpy(staged, &recv_all[0], 2 * ny * sizeof(float), hipMemcpyHostToDevice);
  unpack<<<blocks, side>>>(a, staged, 0, nx);
  unpack<<<blocks, side>>>(a, staged + ny, nx + 1, nx);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, size;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  nx = total_x / size;
  int first_x = rank * nx;
  west = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  east = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
  size_t bytes = (nx + 2) * (ny + 2) * sizeof(float);
  float *u, *v;
  double *rows;
  hipMalloc(&u, bytes);
  hipMalloc(&v, bytes);
  hipMalloc(&staged, 2 * ny * sizeof(float));
  hipMalloc(&rows, ny * sizeof(double));
  hipMemset(u, 0, bytes);
  hipMemset(v, 0, bytes);
  dim3 block(side, side);
  dim3 grid((nx + side - 1) / side, (ny + side - 1) / side);
  start<<<grid, block>>>(u, nx, first_x);
  for (int step = 1; step <= steps; step++) {
    exchange(u);
    push<<<grid, block>>>(u, v, nx, first_x);
    exchange(v);
    move<<<grid, block>>>(u, v, nx);
  }
  measure<<<ny, lanes>>>(u, rows, nx);
  std::vector<double> sums(ny);
  hipMemcpy(sums.data(), rows, ny * sizeof(double), hipMemcpyDeviceToHost);
  double own = 0, energy;
  for (double sum : sums)
    own += sum;
  MPI_Reduce(&own, &energy, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0)
    std::printf("result %.10e\n", energy);
  for (void *array : {(void *)u, (void *)v, (void *)staged, (void *)rows})
    hipFree(array);
  MPI_Finalize();
}
