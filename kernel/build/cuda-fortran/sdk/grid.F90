! The variables of device code that a debugger looks up. The virtual GPU writes them.
module haloscope_grid
  implicit none
  type, bind(c) :: dim3
    integer(4) :: x, y, z
  end type
  integer, parameter :: warpsize = 32
  type(dim3), bind(c, name="haloscope_block_dim") :: blockdim
  type(dim3), bind(c, name="haloscope_grid_dim") :: griddim
end module
