! Rank 0 sends the wrong tag after some good exchanges. BINDING chooses among MPI's three.
! allow(C001, C003, C121, OB201)
program exchange
#if BINDING == 1
  implicit none
  include 'mpif.h'
  integer :: requests(2)
#elif BINDING == 2
  use mpi
  implicit none
  integer :: requests(2)
#else
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(2)
#endif
  integer :: rank, step, tag, ierror
  double precision :: edge(4), ghost(4), total

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  edge = rank + 1
  do step = 1, 3
    call MPI_Irecv(ghost, 4, MPI_DOUBLE_PRECISION, 1 - rank, step, MPI_COMM_WORLD, requests(1), &
                   ierror)
    call MPI_Isend(edge, 4, MPI_DOUBLE_PRECISION, 1 - rank, step, MPI_COMM_WORLD, requests(2), &
                   ierror)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, ierror)
  end do
  total = sum(ghost)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, ierror)
  print "(a, f0.1)", "total ", total
  flush (6)

  tag = 71
  if (rank == 0) then
    call MPI_Send(edge, 4, MPI_DOUBLE_PRECISION, 1, tag, MPI_COMM_WORLD, ierror) ! @send
  else if (rank == 1) then
    call MPI_Recv(ghost, 4, MPI_DOUBLE_PRECISION, 0, 17, MPI_COMM_WORLD, & ! @receive
                  MPI_STATUS_IGNORE, ierror)
    total = ghost(1)
  end if
  call MPI_Barrier(MPI_COMM_WORLD, ierror) ! @barrier
  call MPI_Finalize(ierror)
end program exchange
