! What the HIP files offer. Their axes count from 0.
module gpu
  use, intrinsic :: iso_c_binding, only: c_bool, c_double, c_int, c_ptr
  use deck, only: region
  implicit none (type, external)
  public

  ! As Block in block.h. The pointers lead to device memory.
  type, bind(c) :: block_data
    integer(c_int) :: cells(2)
    real(c_double) :: width(2)
    type(c_ptr) :: density, energy, pressure, viscosity, cell_volume
    type(c_ptr) :: velocity(2), new_velocity(2), volume_flux(2), mass_flux(2), work(3), buffer
  end type block_data

  ! As Side in pack.hip.
  type, bind(c) :: field_side
    integer(c_int) :: axis, is_high, stagger, length
  end type field_side

  interface
    type(c_ptr) function allocate_zeros(count) bind(c)
      import
      implicit none (type, external)
      integer(c_int), value, intent(in) :: count
    end function allocate_zeros

    subroutine fill(b, part, left, bottom) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
      type(region), intent(in) :: part
      integer(c_int), value, intent(in) :: left, bottom
    end subroutine fill

    subroutine block_totals(b, totals) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
      real(c_double), intent(out) :: totals(4)
    end subroutine block_totals

    subroutine find_forces(b) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
    end subroutine find_forces

    real(c_double) function block_time_step(b, cell) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
      integer(c_int), intent(out) :: cell(2)
    end function block_time_step

    subroutine accelerate(b, dt) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
      real(c_double), value, intent(in) :: dt
    end subroutine accelerate

    integer(c_int) function move_mesh(b, dt) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
      real(c_double), value, intent(in) :: dt
    end function move_mesh

    subroutine remap_cells(b, axis, first) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
      integer(c_int), value, intent(in) :: axis
      logical(c_bool), value, intent(in) :: first
    end subroutine remap_cells

    subroutine remap_nodes(b, axis, first) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
      integer(c_int), value, intent(in) :: axis
      logical(c_bool), value, intent(in) :: first
    end subroutine remap_nodes

    subroutine keep_velocity(b) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
    end subroutine keep_velocity

    subroutine pack_side(b, side, field, host) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
      type(field_side), intent(in) :: side
      type(c_ptr), value, intent(in) :: field
      real(c_double), intent(out) :: host(2 * side%length)
    end subroutine pack_side

    subroutine unpack_side(b, side, host, field) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
      type(field_side), intent(in) :: side
      real(c_double), intent(in) :: host(2 * side%length)
      type(c_ptr), value, intent(in) :: field
    end subroutine unpack_side

    subroutine mirror_side(b, side, sign, field) bind(c)
      import
      implicit none (type, external)
      type(block_data), intent(in) :: b
      type(field_side), intent(in) :: side
      real(c_double), value, intent(in) :: sign
      type(c_ptr), value, intent(in) :: field
    end subroutine mirror_side
  end interface

end module gpu
