! Poisson's equation on the unit square, by Jacobi's method, with the rows cut among the ranks.
!
!     poisson [N [STEPS]]
!
! N is the number of interior points a side. It stops when the error is small, or after STEPS.
! A row is contiguous: u(j, i) is column j of row i.
module jacobi
  use, intrinsic :: iso_fortran_env, only: int64, real64
  implicit none (type, external)
  private
  public :: sweep, change

contains

  subroutine sweep(rows, n, h, f, u, next)
    integer, intent(in) :: rows, n
    real(real64), intent(in) :: h, f(0:n + 1, 0:rows + 1), u(0:n + 1, 0:rows + 1)
    real(real64), intent(inout) :: next(0:n + 1, 0:rows + 1)
    integer :: i, j
    real(real64) :: around

    do i = 1, rows
      do j = 1, n
        around = (u(j, i - 1) + u(j, i + 1)) + u(j - 1, i)
        next(j, i) = 0.25_real64 * (around + (u(j + 1, i) + (h * h) * f(j, i)))
      end do
    end do
  end subroutine sweep

  ! The sum of the relative changes, over the points that are not zero.
  subroutine change(rows, n, u, next, total, points)
    integer, intent(in) :: rows, n
    real(real64), intent(in) :: u(0:n + 1, 0:rows + 1), next(0:n + 1, 0:rows + 1)
    real(real64), intent(out) :: total
    integer(int64), intent(out) :: points
    integer :: i, j

    total = 0
    points = 0
    do i = 1, rows
      do j = 1, n
        if (abs(next(j, i)) > 0) then
          total = total + abs(1 - u(j, i) / next(j, i))
          points = points + 1
        end if
      end do
    end do
  end subroutine change

end module jacobi

program poisson
  use, intrinsic :: ieee_arithmetic, only: ieee_set_underflow_mode
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use jacobi, only: change, sweep
  use mpi_f08, only: MPI_Allreduce, MPI_Comm_rank, MPI_Comm_size, MPI_COMM_WORLD, &
                     MPI_DOUBLE_PRECISION, MPI_Finalize, MPI_Init_thread, MPI_PROC_NULL, &
                     MPI_Sendrecv, MPI_STATUS_IGNORE, MPI_SUM, MPI_THREAD_FUNNELED, MPI_Wtime
  implicit none (type, external)
  real(real64), parameter :: tolerance = 0.001_real64, charge = 10
  real(real64), allocatable :: f(:, :), u(:, :), next(:, :), old(:, :)
  real(real64) :: own(2), both(2), error, start
  integer :: provided, rank, ranks, n, most_steps, before, rows, above, below, plus, minus, step
  integer(int64) :: points
  logical :: done

  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  ! The front of the solution is made of tiny numbers, which are slow unless they count as zero.
  call ieee_set_underflow_mode(gradual=.false.)

  n = argument(1, 240)
  most_steps = argument(2, huge(1))
  if (n < max(4, ranks) .or. n > 40000 .or. most_steps < 1) then
    call MPI_Finalize()
    error stop "usage: poisson [N [STEPS]], with N from 4 to 40000, and a row a rank"
  end if
  before = n * rank / ranks
  rows = n * (rank + 1) / ranks - before
  above = merge(rank - 1, MPI_PROC_NULL, rank > 0)
  below = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)

  allocate (f(0:n + 1, 0:rows + 1), source=0.0_real64)
  allocate (u, next, source=f)
  plus = 1 + n / 4
  minus = 1 + 3 * n / 4
  if (plus > before .and. plus <= before + rows) f(plus, plus - before) = charge
  if (minus > before .and. minus <= before + rows) f(minus, minus - before) = -charge

  start = MPI_Wtime()
  do step = 1, most_steps
    call MPI_Sendrecv(u(1:n, 1), n, MPI_DOUBLE_PRECISION, above, 0, u(1:n, rows + 1), n, &
                      MPI_DOUBLE_PRECISION, below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Sendrecv(u(1:n, rows), n, MPI_DOUBLE_PRECISION, below, 1, u(1:n, 0), n, &
                      MPI_DOUBLE_PRECISION, above, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call sweep(rows, n, 1.0_real64 / (n + 1), f, u, next)

    call change(rows, n, u, next, own(1), points)
    own(2) = real(points, real64)
    call MPI_Allreduce(own, both, 2, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    error = both(1) / both(2)

    call move_alloc(u, old)
    call move_alloc(next, u)
    call move_alloc(old, next)
    done = step == most_steps .or. error <= tolerance
    if (rank == 0 .and. (done .or. mod(step, 1000) == 0)) then
      print "('step ', i0, ': ', i0, ' points, ', i0, ' on rank 0, error ', es11.5)", &
        step, nint(both(2), int64), points, error
    end if
    if (done) exit
  end do
  if (rank == 0) print "(f0.3, ' seconds')", MPI_Wtime() - start
  call MPI_Finalize()

contains

  ! What is not a number counts as 0.
  integer function argument(position, usual)
    integer, intent(in) :: position, usual
    character(len=32) :: text
    integer :: status

    argument = usual
    if (command_argument_count() < position) return
    call get_command_argument(position, text)
    read (text, *, iostat=status) argument
    if (status /= 0) argument = 0
  end function argument

end program poisson
