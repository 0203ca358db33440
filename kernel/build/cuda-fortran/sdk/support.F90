! Under other names, so that the user's variables cannot hide them.
module haloscope_intrinsics
  intrinsic :: int, lbound, ubound, size, sizeof, storage_size, loc, is_contiguous, product, shape
  intrinsic :: sin, cos, tan, exp, log, log10, popcnt, leadz
end module

! All that translated code refers to. Every public name starts with `haloscope_`.
module haloscope_support
  use, intrinsic :: iso_c_binding, only: c_ptr, haloscope_c_f_pointer => c_f_pointer
  use haloscope_intrinsics, haloscope_int => int, haloscope_lbound => lbound, &
    haloscope_ubound => ubound, haloscope_size => size, haloscope_sizeof => sizeof, &
    haloscope_storage_size => storage_size, haloscope_loc => loc, &
    haloscope_is_contiguous => is_contiguous, haloscope_sin => sin, haloscope_cos => cos, &
    haloscope_tan => tan, haloscope_exp => exp, haloscope_log => log, haloscope_log10 => log10, &
    haloscope_popcnt => popcnt, haloscope_leadz => leadz, haloscope_product => product, &
    haloscope_shape => shape
  use haloscope_grid, only: haloscope_dim3 => dim3
  use haloscope_groups, only: haloscope_spans_block
  use haloscope_warp
  use haloscope_integer4
  use haloscope_integer8
  use haloscope_real4
  use haloscope_real8
  implicit none
  private :: c_ptr, warpsize, every_lane, exchange, own_lane, count_at_barrier, source_lane, truth
  private :: cudamalloc, cudafree, outside, room, one, many, short, long, same
  integer(8), parameter :: haloscope_unbounded = huge(0_8)

  ! They are called pure so that the user's pure procedures can be checked and stepped too.
  interface
#define HOOK(hook, symbol) pure subroutine hook(position) bind(c, name=symbol); integer(4), value :: position; end subroutine
    HOOK(haloscope_line, "__haloscope_line")
    HOOK(haloscope_meet, "__haloscope_meet")
    HOOK(haloscope_closing, "__haloscope_closing")
#define NOTICE(notice) pure subroutine notice() bind(c); end subroutine
    NOTICE(haloscope_unseen_write)
    NOTICE(haloscope_launched)
    NOTICE(haloscope_kernel_loop)
    subroutine haloscope_barrier(position, vote) bind(c, name="__haloscope_barrier")
      integer(4), value :: position, vote
    end subroutine
    pure subroutine haloscope_indices(thread, block) bind(c)
      import
      type(haloscope_dim3), intent(out) :: thread, block
    end subroutine
    subroutine haloscope_configure(grid, block, bytes, stream) bind(c)
      import
      type(haloscope_dim3), intent(in) :: grid, block
      integer(8), value :: bytes, stream
    end subroutine
    subroutine haloscope_array(address, bytes, name, length) bind(c)
      integer(8), value :: address, bytes
      character, intent(in) :: name(*)
      integer(4), value :: length
    end subroutine
    pure subroutine haloscope_host_access(symptom, length) bind(c)
      character, intent(in) :: symptom(*)
      integer(4), value :: length
    end subroutine
    pure subroutine haloscope_touch(address, bits, writes, name, length) bind(c)
      integer(8), value :: address, bits
      integer(4), value :: writes, length
      character, intent(in) :: name(*)
    end subroutine
    type(c_ptr) function haloscope_shared(from, element) bind(c)
      import
      integer(8), value :: from, element
    end function
    integer(8) function haloscope_fitting(address, slab) bind(c)
      import
      type(c_ptr), value :: address
      integer(8), value :: slab
    end function
    pure integer(8) function room(address) bind(c, name="haloscope_room")
      integer(8), value :: address
    end function
    pure subroutine outside(index, lower, upper, address, dimension, line, name, length) &
        bind(c, name="haloscope_outside")
      integer(8), value :: index, lower, upper, address
      integer(4), value :: dimension, line, length
      character, intent(in) :: name(*)
    end subroutine
  end interface

  interface haloscope_all
    module procedure one, many
  end interface
  interface haloscope_extent
    module procedure short, long, same
  end interface
contains
  ! Returns the nearest subscript within the bounds. For the last dimension of an array at
  ! `address`, each step of which is `slab` bytes, the memory that is really there counts too.
  ! Nothing is reported for line 0.
  elemental integer(8) function haloscope_subscript(index, lower, upper, name, dimension, line, &
                                                    address, slab) result(safe)
    integer(8), value :: index, lower, upper
    character(*), intent(in) :: name
    integer(4), value :: dimension, line
    integer(8), intent(in), optional :: address, slab
    integer(8) :: bytes, last, cut_at
    last = upper
    cut_at = -1
    if (present(address)) then
      bytes = room(address)
      if (bytes >= 0 .and. slab > 0) then
        last = min(upper, lower + (bytes + slab - 1) / slab - 1)
        if (last < upper .or. last < lower .or. index > last) cut_at = address
      end if
    end if
    safe = max(lower, min(index, last))
    if (line > 0 .and. (index < lower .or. index > last)) then
      call outside(index, lower, last, cut_at, dimension, line, name, len(name))
    end if
  end function

  pure logical function one(holds)
    logical, intent(in) :: holds
    one = holds
  end function

  pure logical function many(holds)
    logical, intent(in) :: holds(:)
    many = all(holds)
  end function

  type(haloscope_dim3) function short(x)
    integer(4), intent(in) :: x
    short = haloscope_dim3(x, 1, 1)
  end function

  type(haloscope_dim3) function long(x)
    integer(8), intent(in) :: x
    long = short(merge(int(x, 4), -1_4, abs(x) <= huge(0_4)))
  end function

  type(haloscope_dim3) function same(extent)
    type(haloscope_dim3), intent(in) :: extent
    same = extent
  end function
end module
