// The GPU's part of the halo exchange: two layers of a field, to and from a host buffer.
#include "block.h"

// A side of a field. As in gpu.f90.
struct Side {
  int axis;
  int is_high;
  // 1 if the field sits on nodes or faces along the axis, and so has one more value.
  int stagger;
  // Values in a layer, with the ghosts at its ends, which carry the corners.
  int length;
};

// The side's layers in memory. Thread t of a kernel has place t / 2 of layer t % 2.
struct Layers {
  Side side;
  int cells, along, across;
};

static Layers layers_of(const Block &b, const Side &side) {
  return {side, b.cells[side.axis], stride(b, side.axis), stride(b, 1 - side.axis)};
}

__global__ void pack_layers(Layers l, const double *field, double *buffer) {
  int t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t >= 2 * l.side.length)
    return;
  // A node on the border belongs to both ranks, and is not sent.
  int first = l.side.is_high ? l.cells - 2 + l.side.stagger : 1 + l.side.stagger;
  buffer[t] = field[(first + t % 2 + 1) * l.along + t / 2 * l.across];
}

__global__ void unpack_layers(Layers l, const double *buffer, double *field) {
  int t = blockIdx.x * blockDim.x + threadIdx.x;
  if (t >= 2 * l.side.length)
    return;
  int first = l.side.is_high ? l.cells + l.side.stagger + 1 : -1;
  field[(first + t % 2 + 1) * l.along + t / 2 * l.across] = buffer[t];
}

// One thread fills both layers at its place.
__global__ void mirror_layers(Layers l, double sign, double *field) {
  int place = blockIdx.x * blockDim.x + threadIdx.x;
  if (place >= l.side.length)
    return;
  int ghost = l.side.is_high ? l.cells + l.side.stagger + 1 : 0;
  int outward = l.side.is_high ? l.along : -l.along;
  double *near = field + (ghost + 1) * l.along + place * l.across;
  near[0] = sign * near[-(1 + l.side.stagger) * outward];
  near[outward] = sign * near[-(2 + l.side.stagger) * outward];
}

extern "C" void pack_side(const Block &b, const Side &side, const double *field, double *host) {
  pack_layers<<<blocks_for(2 * side.length), threads_per_block>>>(layers_of(b, side), field,
                                                                  b.buffer);
  (void)hipMemcpy(host, b.buffer, 2 * side.length * sizeof(double), hipMemcpyDeviceToHost);
}

extern "C" void unpack_side(const Block &b, const Side &side, const double *host, double *field) {
  (void)hipMemcpy(b.buffer, host, 2 * side.length * sizeof(double), hipMemcpyHostToDevice);
  unpack_layers<<<blocks_for(2 * side.length), threads_per_block>>>(layers_of(b, side), b.buffer,
                                                                    field);
}

extern "C" void mirror_side(const Block &b, const Side &side, double sign, double *field) {
  mirror_layers<<<blocks_for(side.length), threads_per_block>>>(layers_of(b, side), sign, field);
}
