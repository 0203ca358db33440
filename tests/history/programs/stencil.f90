! The benchmark's solver: N x N cells, for STEPS steps.
program stencil
  implicit none
  real(8), allocatable :: u(:, :), next(:, :)
  character(16) :: word
  integer :: n, steps, step
  call get_command_argument(1, word)
  read (word, *) n
  call get_command_argument(2, word)
  read (word, *) steps
  allocate (u(0:n + 1, 0:n + 1), next(0:n + 1, 0:n + 1))
  u = 0
  u(0, :) = 1
  do step = 1, steps
    call sweep(u, next, n)
    u(1:n, 1:n) = next(1:n, 1:n)
  end do
  print '(es24.16)', sum(u)
  deallocate (u, next)
contains
  subroutine sweep(from, to, n)
    integer, intent(in) :: n
    real(8), intent(in) :: from(0:n + 1, 0:n + 1)
    real(8), intent(inout) :: to(0:n + 1, 0:n + 1)
    integer :: i, j
    do j = 1, n
      do i = 1, n
        to(i, j) = 0.25d0*(from(i - 1, j) + from(i + 1, j) + from(i, j - 1) + from(i, j + 1))
      end do
    end do
  end subroutine sweep
end program stencil
