! A line that is passed very often. Usage: passes COUNT.
module field
  use, intrinsic :: iso_fortran_env, only: real32, real64
  implicit none (type, external)
  public
  integer, parameter :: wanted = 123
  type :: box
    integer :: width = 7
    real(real64), allocatable :: v(:, :)
  end type box
  type(box) :: boxes(2)
  real(real64), allocatable :: u(:, :)
contains
  subroutine visit(i, n, fixed, section)
    integer, intent(in) :: i, n
    real(real64), intent(in) :: fixed(-1:n, 3), section(:)
    real(real32) :: f
    integer :: j, k
    j = mod(i, 5) - 1
    k = mod(i, 3) + 1
    f = 0.1_real32 * i
    u(j, k) = i
    boxes(2)%v(k, j) = 2 * i
    f = f + real(fixed(j, k) + section(k), real32) ! PASS
  end subroutine visit
end module field

program passes
  use field, only: boxes, u, visit
  implicit none (type, external)
  integer :: i, count
  character(len=16) :: word
  call get_command_argument(1, word)
  read (word, *) count
  allocate(u(-1:3, 3), boxes(2)%v(3, -1:3))
  u = 0
  boxes(2)%v = 0
  do i = 1, count
    call visit(i, 3, u, u(2, :))
  end do
end program passes
