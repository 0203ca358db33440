! Blocks run one after another, so a grid can wait for itself only if it is a single block.
module haloscope_groups
  use haloscope_grid
  implicit none
  private
  public :: this_thread_block, this_warp, this_grid, haloscope_spans_block

  type, public :: thread_group
    integer(4) :: size, rank
  end type
  type, public :: coalesced_group
    integer(4) :: size, rank
  end type
  type, public :: grid_group
    integer(4) :: size, rank
  end type

  interface
    pure subroutine indices(thread, block) bind(c, name="haloscope_indices")
      import
      type(dim3), intent(out) :: thread, block
    end subroutine
    subroutine grid_barrier() bind(c, name="haloscope_grid_barrier")
    end subroutine
  end interface

  ! Whether `syncthreads` on the group is the block's barrier, and not only the warp's.
  interface haloscope_spans_block
    module procedure of_block, of_warp, of_grid
  end interface
contains
  pure integer(4) function volume(extent)
    type(dim3), intent(in) :: extent
    volume = extent%x * extent%y * extent%z
  end function

  pure integer(4) function place(index, extent)
    type(dim3), intent(in) :: index, extent
    place = index%x + extent%x * (index%y - 1 + extent%y * (index%z - 1))
  end function

  type(thread_group) function this_thread_block() result(group)
    type(dim3) :: thread, block
    call indices(thread, block)
    group = thread_group(volume(blockdim), place(thread, blockdim))
  end function

  type(coalesced_group) function this_warp() result(group)
    type(thread_group) :: block
    block = this_thread_block()
    group%rank = mod(block%rank - 1, warpsize) + 1
    group%size = min(warpsize, block%size - (block%rank - group%rank))
  end function

  type(grid_group) function this_grid() result(group)
    type(dim3) :: thread, block
    call indices(thread, block)
    group%size = volume(griddim) * volume(blockdim)
    group%rank = (place(block, griddim) - 1) * volume(blockdim) + place(thread, blockdim)
  end function

  logical function of_block(group)
    type(thread_group), intent(in) :: group
    of_block = .true.
  end function

  logical function of_warp(group)
    type(coalesced_group), intent(in) :: group
    of_warp = .false.
  end function

  logical function of_grid(group)
    type(grid_group), intent(in) :: group
    if (volume(griddim) > 1) call grid_barrier()
    of_grid = .true.
  end function
end module

module cooperative_groups
  use haloscope_groups, only: thread_group, coalesced_group, grid_group
  use haloscope_groups, only: this_thread_block, this_warp, this_grid
end module
