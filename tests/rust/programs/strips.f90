! A field of 4 columns a rank, whose cell (i, j) holds i + 100 j + 0.25.
program strips
  use mpi_f08, only: MPI_COMM_WORLD, MPI_Barrier, MPI_Comm_rank, MPI_Finalize, MPI_Init
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none (type, external)
  real(real64), allocatable :: density(:, :)
  integer :: rank, nx, ny, left, i, j

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  nx = 4
  ny = 5
  left = 1 + rank*nx
  allocate (density(0:nx + 1, 0:ny + 1), source=-1.0_real64)
  do j = 1, ny
    do i = 1, nx
      density(i, j) = left + i - 1 + 100*j + 0.25_real64
    end do
  end do
  call MPI_Barrier(MPI_COMM_WORLD) ! READY
  call MPI_Finalize()
end program strips
