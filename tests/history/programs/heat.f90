! Jacobi sweeps on a row of ranks, with columns packed by hand.
program heat
  use mpi
  implicit none
  integer, parameter :: nx = 6, ny = 5
  real(8), allocatable :: u(:, :), next(:, :)
  real(8) :: outgoing(ny), incoming(ny)
  integer :: rank, ranks, left, right, step, i, j, ierr
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
  left = merge(rank - 1, MPI_PROC_NULL, rank > 0)
  right = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)
  allocate (u(0:nx + 1, 0:ny + 1), next(nx, ny))
  u = rank + 1
  do step = 1, 40
    do j = 1, ny
      outgoing(j) = u(nx, j) ! pack east
    end do
    call MPI_Sendrecv(outgoing, ny, MPI_REAL8, right, 1, incoming, ny, MPI_REAL8, left, 1, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
    if (rank > 0) u(0, 1:ny) = incoming ! unpack west
    call MPI_Sendrecv(u(1, 1:ny), ny, MPI_REAL8, left, 2, u(nx + 1, 1:ny), ny, MPI_REAL8, right, &
                      2, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
    do j = 1, ny ! exchanged
      do i = 1, nx
        next(i, j) = 0.25d0*(u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1)) ! sweep
      end do
    end do
    u(1:nx, 1:ny) = next ! copy back
    if (step == 40) print '(f12.8)', u(1, 1) ! stepped
  end do
  call MPI_Finalize(ierr)
end program heat
