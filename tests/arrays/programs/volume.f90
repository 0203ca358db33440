! A periodic 3-D field with global bounds and one layer of ghosts, in slabs along z. The ghosts are
! filled from the formula. With an argument, one corner of rank 1 is left out.
program volume
  use, intrinsic :: iso_fortran_env, only: real64
  ! allow(use-all)
  use mpi
  implicit none (type, external)
  integer, parameter :: nx = 6, ny = 5, nz = 7
  integer, allocatable :: u(:,:,:)
  real(real64), allocatable :: line(:)
  integer :: rank, ranks, error, first, last, i, j, k

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  first = nz * rank / ranks + 1
  last = nz * (rank + 1) / ranks
  allocate(u(0:nx+1, 0:ny+1, first-1:last+1), line(first-1:last+1))
  do concurrent (i = 0:nx+1, j = 0:ny+1, k = first-1:last+1)
    u(i, j, k) = 1 + modulo(i - 1, nx) + 10 * modulo(j - 1, ny) + 100 * modulo(k - 1, nz)
  end do
  line(:) = [(k * k, k = first - 1, last + 1)]
  if (rank == 1 .and. command_argument_count() > 0) u(0, ny + 1, first - 1) = 0
  i = 0 ! ready
  call MPI_Finalize(error)
end program volume
