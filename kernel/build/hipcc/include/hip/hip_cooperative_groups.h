/* Cooperative groups within a block. Blocks do not run together, so a grid cannot wait. */
#pragma once
#include <hip/hip_runtime.h>

#define __HALOSCOPE_METHOD __device__ __HALOSCOPE_INLINE

namespace cooperative_groups {

/* A whole block, or a tile of at most a wavefront. */
class thread_group {
protected:
  unsigned __size;

public:
  __HALOSCOPE_METHOD explicit thread_group(unsigned size) : __size(size) {}
  __HALOSCOPE_METHOD unsigned size() const { return __size; }
  __HALOSCOPE_METHOD unsigned num_threads() const { return __size; }
  __HALOSCOPE_METHOD unsigned thread_rank() const { return __haloscope_thread() % __size; }
  __HALOSCOPE_METHOD void sync() const { __size > warpSize ? __syncthreads() : __syncwarp(); }
};

struct thread_block : thread_group {
  __HALOSCOPE_METHOD thread_block() : thread_group(blockDim.x * blockDim.y * blockDim.z) {}
  __HALOSCOPE_METHOD void sync() const { __syncthreads(); }
  __HALOSCOPE_METHOD dim3 group_index() const { return blockIdx; }
  __HALOSCOPE_METHOD dim3 thread_index() const { return threadIdx; }
  __HALOSCOPE_METHOD dim3 group_dim() const { return blockDim; }
};

template <unsigned Size, class Parent = void> struct thread_block_tile : thread_group {
  static_assert(Size <= warpSize && (Size & (Size - 1)) == 0,
                "a tile is a power of two, and no wider than a wavefront");
  unsigned __parent_size;

  __HALOSCOPE_METHOD explicit thread_block_tile(const thread_group &parent)
      : thread_group(Size), __parent_size(parent.size()) {}
  __HALOSCOPE_METHOD unsigned meta_group_rank() const {
    return __haloscope_thread() % __parent_size / Size;
  }
  __HALOSCOPE_METHOD unsigned meta_group_size() const { return (__parent_size + Size - 1) / Size; }
  __HALOSCOPE_METHOD __haloscope_mask ballot(int predicate) const {
    return __ballot(predicate) >> (__lane_id() & -Size) & -1ull >> (64 - Size);
  }
  __HALOSCOPE_METHOD int any(int predicate) const { return ballot(predicate) != 0; }
  __HALOSCOPE_METHOD int all(int predicate) const { return !any(!predicate); }
#define __HALOSCOPE_TILE_SHUFFLE(name)                                                             \
  template <class T> __HALOSCOPE_METHOD T name(T value, int by) const {                            \
    return __##name(value, by, Size);                                                              \
  }
  __HALOSCOPE_TILE_SHUFFLE(shfl)
  __HALOSCOPE_TILE_SHUFFLE(shfl_up)
  __HALOSCOPE_TILE_SHUFFLE(shfl_down)
  __HALOSCOPE_TILE_SHUFFLE(shfl_xor)
};

struct grid_group {
  __HALOSCOPE_METHOD size_t size() const {
    return size_t(gridDim.x) * gridDim.y * gridDim.z * thread_block().size();
  }
  __HALOSCOPE_METHOD size_t thread_rank() const {
    size_t block = blockIdx.x + gridDim.x * (blockIdx.y + size_t(gridDim.y) * blockIdx.z);
    return block * thread_block().size() + __haloscope_thread();
  }
  __device__ void sync() const
      __attribute__((unavailable("the virtual GPU does not support barriers across a grid")));
};

__HALOSCOPE_DEVICE thread_block this_thread_block() { return thread_block(); }
__HALOSCOPE_DEVICE grid_group this_grid() { return grid_group(); }
__HALOSCOPE_DEVICE thread_group tiled_partition(const thread_group &, unsigned size) {
  return thread_group(size);
}
template <unsigned Size>
__HALOSCOPE_DEVICE thread_block_tile<Size> tiled_partition(const thread_group &parent) {
  return thread_block_tile<Size>(parent);
}
template <class Group> __HALOSCOPE_DEVICE void sync(const Group &group) { group.sync(); }

} // namespace cooperative_groups
