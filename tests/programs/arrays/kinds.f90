! One 5 x 4 field, i + 10 j from zero, in every kind of array that Fortran has for it.
module store
  implicit none
  real(4), allocatable :: in_module(:,:)
end module

subroutine fill_module(values)
  use store
  real(8) :: values(5, 4)
  in_module = real(values)
end subroutine

program kinds
  implicit none
  type cell
    integer :: tag
    real(8) :: rho
  end type
  real(8) :: plain(5, 4), flat(20)
  real(8), allocatable :: ghosted(:,:), unallocated(:,:)
  real(8), target :: q(3, 10, 4), backwards(5, 4)
  real(8), pointer :: strided(:,:), reversed(:,:), unassociated(:,:) => null()
  integer(8) :: whole(5, 4)
  complex(8) :: waves(5, 4)
  type(cell) :: cells(5, 4)
  real(8) :: five(2, 5, 4)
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
    integer :: nx, ny
    real(8) :: assumed(:,:), explicit(nx, ny)
    explicit(1, 1) = assumed(1, 1) ! look
  end subroutine
end program
