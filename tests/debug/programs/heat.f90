! Diffuses heat along a ring of ranks. The argument picks a way to fail, or to run without end.
module Mesh
  implicit none
  type Tile
    integer :: Owner
    real(8), allocatable :: Heat(:, :)
  end type
  type(Tile) :: Chunk
  integer :: Rank, Ranks
contains
  subroutine Exchange(Field)
    use mpi
    real(8), intent(inout) :: Field(0:, 0:)
    integer :: Last, Error
    Last = ubound(Field, 2) ! @exchange
    call MPI_Sendrecv(Field(:, Last - 1), size(Field, 1), MPI_DOUBLE_PRECISION, &
                      modulo(Rank + 1, Ranks), 0, Field(:, 0), size(Field, 1), &
                      MPI_DOUBLE_PRECISION, modulo(Rank - 1, Ranks), 0, MPI_COMM_WORLD, &
                      MPI_STATUS_IGNORE, Error)
  end subroutine
end module

program Diffuse
  use mpi
  use Mesh
  implicit none
  integer :: Step, Error
  integer, pointer :: Nowhere
  real(8), allocatable :: Edge(:)
  character(8) :: How

  call MPI_Init(Error)
  call MPI_Comm_rank(MPI_COMM_WORLD, Rank, Error)
  call MPI_Comm_size(MPI_COMM_WORLD, Ranks, Error)
  call get_command_argument(1, How)
  nullify (Nowhere)
  if (How == 'null') Nowhere = 1 ! @null
  if (How == 'free') deallocate (Edge) ! @free
  allocate (Chunk%Heat(-1:200, -1:100), Edge(-2:Rank))
  Chunk%Owner = Rank
  Chunk%Heat = Rank
  Edge = 0.1d0
  Step = 0
  if (Rank == 0) print '(a)', 'diffusing'
  do while (Step < 5 .or. How == 'forever')
    Step = Step + 1
    call Exchange(Chunk%Heat)
    Chunk%Heat(:, 0:) = (Chunk%Heat(:, 0:) + Chunk%Heat(:, :99)) / 2 ! @update
  end do
  call MPI_Finalize(Error)
end program
