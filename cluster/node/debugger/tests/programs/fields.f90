module Fields
  implicit none
  type Patch
    integer :: Id
    real(8), allocatable :: Density(:, :)
  end type
  type(Patch), allocatable :: Chunks(:)
  real(8), allocatable :: Never(:)
end module

module Unused
  implicit none
  integer :: Hidden = 3
end module

subroutine Work(a, n)
  implicit none
  integer :: n
  real(8) :: a(0:n)
  a(2) = 5 ! @work
end subroutine

program Heat
  use Fields
  implicit none
  interface
    integer function hold() bind(c)
    end function
  end interface
  real(8), allocatable :: Small(:)
  integer :: Rank
  allocate (Chunks(1), Small(0:3))
  allocate (Chunks(1)%Density(-1:300, -1:200))
  Chunks(1)%Density = 0.2d0
  Small = 1
  Rank = hold()
  Chunks(1)%Id = Rank
  Chunks(1)%Density(1, 1) = 4 ! @write
  call Work(Small, 3) ! @written
end program
