! One 5 x 4 field, i + 10 j from zero, in every kind of array that Fortran has for it.
module store
  use, intrinsic :: iso_fortran_env, only: real32, real64
  implicit none (type, external)
  private
  public :: fill_module
  real(real32), allocatable :: in_module(:,:)
  integer :: second = 2
contains
  subroutine fill_module(values)
    real(real64), intent(in) :: values(5, 4)
    in_module = real(values)
  end subroutine fill_module
end module store

program kinds
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use store, only: fill_module
  implicit none (type, external)
  type cell
    integer :: tag
    real(real64) :: rho
  end type cell
  real(real64) :: plain(5, 4), flat(20)
  real(real64), allocatable :: ghosted(:,:), unallocated(:,:)
  real(real64), target :: q(3, 10, 4), backwards(5, 4)
  real(real64), pointer :: strided(:,:), reversed(:,:), unassociated(:,:) => null()
  integer(int64) :: whole(5, 4)
  complex(real64) :: waves(5, 4)
  type(cell) :: cells(5, 4)
  real(real64) :: five(2, 5, 4)
  integer :: i, j

  plain = reshape([((i + 10 * j, i = 0, 4), j = 0, 3)], [5, 4])
  flat = reshape(plain, [20])
  allocate(ghosted(-1:7, -1:6), source=-1d0)
  ghosted(1:5, 1:4) = plain
  strided => q(2, ::2, :)
  strided = plain
  reversed => backwards(5:1:-1, 4:1:-1)
  reversed = plain
  whole = nint(plain)
  waves = plain
  cells%rho = plain
  five(2, :, :) = plain
  call fill_module(plain)
  call look(strided, plain, 5, 4)
  if (allocated(unallocated) .or. associated(unassociated)) stop 1

contains

  subroutine look(assumed, explicit, nx, ny)
    integer, intent(in) :: nx, ny
    real(real64), intent(inout) :: assumed(:,:), explicit(nx, ny)
    explicit(1, 1) = assumed(1, 1) ! look
  end subroutine look
end program kinds
