! A stand-in for Cray's module, which is built for its own compiler: what the hydro lab calls, over
! MPICH's C functions. Its handles are integers.
! allow(assumed-size, assumed-size-character-intent)
module mpi_f08
  use, intrinsic :: iso_c_binding, only: c_int, c_intptr_t
  implicit none(type, external)

  type, bind(c) :: mpi_comm
    integer(c_int) :: mpi_val
  end type mpi_comm
  type, bind(c) :: mpi_request
    integer(c_int) :: mpi_val
  end type mpi_request

  type(mpi_comm), parameter :: mpi_comm_world = mpi_comm(int(z"44000000"))
  type(mpi_request), parameter :: mpi_request_null = mpi_request(int(z"2c000000"))
  integer, parameter :: mpi_double_precision = int(z"4c00081f")
  integer, parameter :: mpi_2double_precision = int(z"4c001023")
  integer, parameter :: mpi_sum = int(z"58000003"), mpi_minloc = int(z"5800000b")
  integer, parameter :: mpi_proc_null = -1
  ! C takes these two as pointers.
  integer(c_intptr_t), parameter :: mpi_in_place = -1, mpi_statuses_ignore = 1

  interface
    subroutine c_init(argc, argv) bind(c, name="MPI_Init")
      import
      integer(c_intptr_t), value :: argc, argv
    end subroutine c_init
    subroutine mpi_finalize() bind(c, name="MPI_Finalize")
    end subroutine mpi_finalize
    subroutine mpi_comm_size(comm, size) bind(c, name="MPI_Comm_size")
      import
      type(mpi_comm), value :: comm
      integer(c_int), intent(out) :: size
    end subroutine mpi_comm_size
    subroutine mpi_comm_rank(comm, rank) bind(c, name="MPI_Comm_rank")
      import
      type(mpi_comm), value :: comm
      integer(c_int), intent(out) :: rank
    end subroutine mpi_comm_rank
    subroutine c_cart_create(old, count, dims, periods, reorder, new) &
        bind(c, name="MPI_Cart_create")
      import
      type(mpi_comm), value :: old
      integer(c_int), value :: count, reorder
      integer(c_int), intent(in) :: dims(count), periods(count)
      type(mpi_comm), intent(out) :: new
    end subroutine c_cart_create
    subroutine mpi_cart_coords(comm, rank, count, place) bind(c, name="MPI_Cart_coords")
      import
      type(mpi_comm), value :: comm
      integer(c_int), value :: rank, count
      integer(c_int), intent(out) :: place(count)
    end subroutine mpi_cart_coords
    subroutine mpi_cart_shift(comm, axis, by, low, high) bind(c, name="MPI_Cart_shift")
      import
      type(mpi_comm), value :: comm
      integer(c_int), value :: axis, by
      integer(c_int), intent(out) :: low, high
    end subroutine mpi_cart_shift
    subroutine mpi_irecv(buffer, count, kind, peer, tag, comm, request) bind(c, name="MPI_Irecv")
      import
      integer(c_int), value :: count, kind, peer, tag
      type(*), asynchronous :: buffer(*)
      type(mpi_comm), value :: comm
      type(mpi_request), intent(out) :: request
    end subroutine mpi_irecv
    subroutine mpi_isend(buffer, count, kind, peer, tag, comm, request) bind(c, name="MPI_Isend")
      import
      integer(c_int), value :: count, kind, peer, tag
      type(*), asynchronous :: buffer(*)
      type(mpi_comm), value :: comm
      type(mpi_request), intent(out) :: request
    end subroutine mpi_isend
    subroutine mpi_waitall(count, requests, statuses) bind(c, name="MPI_Waitall")
      import
      integer(c_int), value :: count
      type(mpi_request), intent(inout) :: requests(count)
      integer(c_intptr_t), value :: statuses
    end subroutine mpi_waitall
    subroutine mpi_bcast(buffer, count, kind, root, comm) bind(c, name="MPI_Bcast")
      import
      type(*) :: buffer(*)
      integer(c_int), value :: count, kind, root
      type(mpi_comm), value :: comm
    end subroutine mpi_bcast
    subroutine mpi_allreduce(from, buffer, count, kind, op, comm) bind(c, name="MPI_Allreduce")
      import
      integer(c_intptr_t), value :: from
      type(*) :: buffer(*)
      integer(c_int), value :: count, kind, op
      type(mpi_comm), value :: comm
    end subroutine mpi_allreduce
  end interface

contains

  subroutine mpi_init()
    call c_init(0_c_intptr_t, 0_c_intptr_t)
  end subroutine mpi_init

  subroutine mpi_cart_create(old, count, dims, periods, reorder, new)
    type(mpi_comm), intent(in) :: old
    integer, intent(in) :: count, dims(count)
    logical, intent(in) :: periods(count), reorder
    type(mpi_comm), intent(out) :: new
    call c_cart_create(old, count, dims, merge(1, 0, periods), merge(1, 0, reorder), new)
  end subroutine mpi_cart_create
end module mpi_f08
