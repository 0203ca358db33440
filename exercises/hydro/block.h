// One rank's block of the mesh, as the kernels see it.
//
// Cells are numbered from 1 to nx and 1 to ny, as in the Fortran driver, with two ghost layers
// around them. Node (i, j) is the lower left corner of cell (i, j); face (i, j) is its left or
// bottom side. Every array has room for nodes -1 to nx + 3, so one offset serves them all.
#pragma once

#include <hip/hip_runtime.h>

constexpr double gas_gamma = 1.4;

// As in gpu.f90. Pairs are indexed by axis: 0 for x, 1 for y.
struct Block {
  int cells[2];
  double width[2];
  // In cells. Energy is specific and internal.
  double *density, *energy, *pressure, *viscosity, *cell_volume;
  // On nodes: at the start of the step, and after its acceleration.
  double *velocity[2], *new_velocity[2];
  // Through faces, in this step.
  double *volume_flux[2], *mass_flux[2];
  double *work[3];
  double *buffer;
};

// As in deck.f90.
struct Region {
  int shape;
  double density, energy;
  double extent[4];
};

// A rectangle of indices, with one GPU thread for each.
struct Range {
  int left, bottom, columns, rows;
  int pitch;
};

constexpr int threads_per_block = 128;

// The owned cells, widened by so many on the low and the high side of each axis.
inline Range cells(const Block &b, int left = 0, int right = 0, int below = 0, int above = 0) {
  return {1 - left, 1 - below, b.cells[0] + left + right, b.cells[1] + below + above,
          b.cells[0] + 5};
}

// The same, widened along `axis` and across it.
inline Range cells_along(const Block &b, int axis, int before, int after, int across_before = 0,
                         int across_after = 0) {
  return axis == 0 ? cells(b, before, after, across_before, across_after)
                   : cells(b, across_before, across_after, before, after);
}

// How far apart neighbours along `axis` are in memory.
inline int stride(const Block &b, int axis) { return axis == 0 ? 1 : b.cells[0] + 5; }

inline int blocks_for(int threads) { return (threads + threads_per_block - 1) / threads_per_block; }
inline int blocks_for(const Range &range) { return blocks_for(range.columns * range.rows); }

#define OVER(range) blocks_for(range), threads_per_block

// Where this thread's index is in the arrays, or -1 for a spare thread of the last GPU block.
__device__ inline int my_offset(const Range &range) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x;
  int i = range.left + thread % range.columns, j = range.bottom + thread / range.columns;
  return j < range.bottom + range.rows ? (j + 1) * range.pitch + (i + 1) : -1;
}
