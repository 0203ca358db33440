// Device memory, the state at the start, and the totals.
#include "block.h"

#include <cstdio>
#include <cstdlib>

enum Shape { everywhere, rectangle, circle };

extern "C" double *allocate_zeros(int count) {
  double *values;
  hipError_t status = hipMalloc(&values, count * sizeof(double));
  if (status == hipSuccess)
    status = hipMemset(values, 0, count * sizeof(double));
  if (status != hipSuccess) {
    std::fprintf(stderr, "hydro: no GPU memory: %s\n", hipGetErrorString(status));
    std::exit(1);
  }
  return values;
}

// `left` and `bottom` count the cells of other ranks that come before this block.
__global__ void fill_region(Block b, Range range, Region region, int left, int bottom) {
  int c = my_offset(range);
  if (c < 0)
    return;
  double x = (left + c % range.pitch - 1.5) * b.width[0];
  double y = (bottom + c / range.pitch - 1.5) * b.width[1];
  const double *e = region.extent;
  if (region.shape == rectangle && (x < e[0] || x > e[1] || y < e[2] || y > e[3]))
    return;
  if (region.shape == circle && hypot(x - e[0], y - e[1]) > e[2])
    return;
  b.density[c] = region.density;
  b.energy[c] = region.energy;
  b.cell_volume[c] = b.width[0] * b.width[1];
}

extern "C" void fill(const Block &b, const Region &region, int left, int bottom) {
  Range range = cells(b);
  fill_region<<<OVER(range)>>>(b, range, region, left, bottom);
}

__global__ void add_up(Block b, Range range, double *totals) {
  int c = my_offset(range), up = range.pitch;
  if (c < 0)
    return;
  double speed_squared = 0;
  for (int axis = 0; axis < 2; axis++) {
    const double *u = b.velocity[axis];
    double u0 = u[c], u1 = u[c + 1], u2 = u[c + up], u3 = u[c + up + 1];
    speed_squared += 0.25 * (u0 * u0 + u1 * u1 + u2 * u2 + u3 * u3);
  }
  double volume = b.cell_volume[c], mass = b.density[c] * volume;
  atomicAdd(&totals[0], volume);
  atomicAdd(&totals[1], mass);
  atomicAdd(&totals[2], mass * b.energy[c]);
  atomicAdd(&totals[3], 0.5 * mass * speed_squared);
}

// Volume, mass, internal energy and kinetic energy of the block.
extern "C" void block_totals(const Block &b, double totals[4]) {
  Range range = cells(b);
  (void)hipMemset(b.buffer, 0, 4 * sizeof(double));
  add_up<<<OVER(range)>>>(b, range, b.buffer);
  (void)hipMemcpy(totals, b.buffer, 4 * sizeof(double), hipMemcpyDeviceToHost);
}
