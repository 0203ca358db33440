! Old habits that work, and with an argument one subscript that strays.
module habits
  implicit none
  type field
    real(8), allocatable :: values(:)
  end type
contains
  subroutine fill(a, n)
    integer, intent(in) :: n
    real(8) :: a(1)
    integer :: i
    do i = 1, n
      a(i) = i
    end do
  end subroutine
end module

program subscripts
  use habits
  implicit none
  type(field) :: grown
  real(8) :: u(4, 3), noise(3)
  integer :: last
  call fill(u, 12)
  call random_number(noise)
  grown%values = 0*noise + u(:3, 1)
  last = 4 + command_argument_count()
  print '(3f5.1)', u(last, 1), sum(grown%values), sum(matmul(transpose(u), u(:, 1))) ! strays
end program
