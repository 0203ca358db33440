module counts
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none (type, external)
  public
  type :: box
    integer :: width = 3, height = 4
  end type box
  type(box) :: domain
  real(real64) :: weight = 2.5_real64
contains
  subroutine weigh(rank)
    integer, intent(in) :: rank
    real(real64) :: share
    share = weight * rank
    if (rank == 2) then
      share = share + 0.25_real64 ! only one
    end if
    print '(a, f5.2)', 'share', share
  end subroutine weigh
end module counts

program tally
  ! allow(use-all)
  use mpi
  use counts, only: weigh
  implicit none (type, external)
  integer :: rank, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call weigh(rank)
  call MPI_Barrier(MPI_COMM_WORLD, error) ! together
  call MPI_Finalize(error)
end program tally
