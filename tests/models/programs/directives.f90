! A diffusing rod, with both kinds of directive; a build takes one. The argument names a fault.
program rod
  use mpi
  implicit none
  integer, parameter :: cells = 24
  real(8), allocatable :: u(:), next(:)
  real(8) :: part, total
  integer :: rank, ranks, n, i, step, left, right, error
  character(16) :: fault

  call get_command_argument(1, fault)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  n = cells / ranks
  left = merge(rank - 1, MPI_PROC_NULL, rank > 0)
  right = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)
  allocate(u(0:n + 1), next(n), source=0d0)
  do i = 1, n
    u(i) = (rank * n + i)**2
  end do

  !$omp target enter data map(to: u) map(alloc: next)
  !$acc enter data copyin(u) create(next)
  do step = 1, 5
    !$omp target update from(u(1:n)) if(fault /= "stale")
    !$acc update self(u(1:n)) if(fault /= "stale")
    call pass(u(1), left, u(n + 1), right)
    call pass(u(merge(n - 1, n, fault == "inner")), right, u(0), left)
    !$omp target update to(u(0:0), u(n + 1:n + 1)) if(fault /= "unsent")
    !$acc update device(u(0:0)) if(fault /= "unsent")
    !$acc update device(u(n + 1:n + 1))
    call smooth(u, next)
  end do

  part = 0
  !$omp target teams distribute parallel do reduction(+:part)
  !$acc parallel loop reduction(+:part) present(u)
  do i = 1, n
    part = part + u(i)
  end do
  !$omp target exit data map(from: u) map(delete: next)
  !$acc exit data copyout(u) delete(next)
  call MPI_Allreduce(part, total, 1, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD, error)
  if (rank == 0) print "(f12.4)", total ! done
  call MPI_Finalize(error)

contains

  subroutine pass(edge, to, ghost, from)
    real(8), intent(in) :: edge
    real(8), intent(inout) :: ghost
    integer, intent(in) :: to, from
    call MPI_Sendrecv(edge, 1, MPI_REAL8, to, 0, ghost, 1, MPI_REAL8, from, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, error) ! @stale:here
  end subroutine pass

  subroutine smooth(old, new)
    real(8), intent(inout) :: old(0:)
    real(8), intent(out) :: new(:)
    integer :: at, last
    last = size(new)
    !$omp target teams distribute parallel do
    !$acc parallel loop present(old, new)
    do at = 1, last
      new(at) = (old(at - 1) + 2 * old(at) + old(at + 1)) / 4 ! @unsent:here
    end do
    !$omp target teams distribute parallel do
    !$acc parallel loop present(old, new)
    do at = 1, last
      old(at) = new(at)
    end do
  end subroutine smooth
end program rod
