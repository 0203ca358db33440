! A 2-D field in strips along x, in a derived type, with two layers of ghosts; and a field on the
! faces between its cells. The argument names a fault, which strikes rank 1's x- halo.
module mesh
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none (type, external)
  private
  public :: chunks, fault
  type field_type
    real(real64), allocatable :: density(:,:), flux(:,:), spare(:,:)
  end type field_type
  type chunk_type
    integer :: nx, ny, left
    type(field_type) :: field
  end type chunk_type
  type(chunk_type), allocatable :: chunks(:)
  character(20) :: fault
end module mesh

program strips
  use, intrinsic :: iso_fortran_env, only: real64
  ! allow(use-all)
  use mpi
  use mesh, only: chunks, fault
  implicit none (type, external)
  integer, parameter :: total = 20, ny = 6
  integer :: rank, ranks, error, nx, left, step, i, j

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call get_command_argument(1, fault)
  left = total * rank / ranks + 1
  nx = total * (rank + 1) / ranks + 1 - left
  allocate(chunks(1))
  chunks(1)%nx = nx
  chunks(1)%ny = ny
  chunks(1)%left = left
  allocate(chunks(1)%field%density(-1:nx+2, -1:ny+2), source=-999d0)
  allocate(chunks(1)%field%flux(-1:nx+3, -1:ny+2), source=-999d0)
  do step = 1, 5
    do j = 1, ny
      chunks(1)%field%density(1:nx, j) = [(left + i - 1 + 100 * j + 10000 * step, i = 1, nx)]
      chunks(1)%field%flux(1:nx+1, j) = [(left + i - 1.5d0 + 100 * j, i = 1, nx + 1)]
    end do
    call exchange(chunks(1)%field%density, 0)
    call exchange(chunks(1)%field%flux, 1)
    i = 0 ! exchanged
  end do
  call MPI_Finalize(error)

contains

  subroutine exchange(u, extra)
    real(real64), intent(inout) :: u(-1:, -1:)
    integer, intent(in) :: extra
    real(real64) :: sent(2, ny), received(2, ny)
    integer :: west, east, edge
    west = merge(rank - 1, MPI_PROC_NULL, rank > 0)
    east = merge(rank + 1, MPI_PROC_NULL, rank < ranks - 1)

    edge = nx - 1
    if (rank == 0 .and. fault == "shifted") edge = edge - 1
    if (rank == 0 .and. fault == "opposite-side") edge = 1
    sent = u(edge:edge+1, 1:ny)
    if (rank == 0 .and. fault == "transposed") sent = reshape(transpose(sent), [2, ny])
    call MPI_Sendrecv(sent, 2 * ny, MPI_REAL8, east, 0, received, 2 * ny, MPI_REAL8, west, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    if (rank == 1 .and. fault == "never-written") received = u(-1:0, 1:ny)
    if (rank == 1 .and. fault == "previous-pass" .and. step == 3) received = u(-1:0, 1:ny)
    if (rank > 0) u(-1:0, 1:ny) = received

    sent = u(1+extra:2+extra, 1:ny)
    if (fault == "outer-face" .and. extra == 1) sent(2, :) = sent(1, :)
    call MPI_Sendrecv(sent, 2 * ny, MPI_REAL8, west, 0, received, 2 * ny, MPI_REAL8, east, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    if (rank < ranks - 1) u(nx+extra+1:nx+extra+2, 1:ny) = received
    if (rank == 0) u(-1:0, 1:ny) = u(2+extra:1+extra:-1, 1:ny)
  end subroutine exchange
end program strips
