#include <hip/hip_runtime.h>

// One explicit step of the heat equation with the nine-point Laplacian, on nx by ny cells inside
// one layer of ghost cells. The weights add up to one, so no heat is made or lost.
extern "C" __global__ void diffuse(const double *u, double *next, int nx, int ny) {
  int i = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  int j = 1 + blockIdx.y * blockDim.y + threadIdx.y;
  if (i > nx || j > ny)
    return;

  int row = nx + 2;
  int c = j * row + i;
  double sides = u[c - 1] + u[c + 1] + u[c - row] + u[c + row];
  double diagonals = u[c - row - 1] + u[c - row + 1] + u[c + row - 1] + u[c + row + 1];
  next[c] = u[c] + (4 * sides + diagonals - 20 * u[c]) / 32;
}
