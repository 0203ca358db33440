! Each marked loop says what %scope must find from the source alone.
module cases
  implicit none (type, external)
  private
  public :: scalars, arrays, overlapping, caller
  integer, parameter :: m = 100
  real :: total

  type :: field
    real, allocatable :: old(:), new(:)
  end type field

contains

  pure real function square(x)
    real, intent(in) :: x
    square = x * x
  end function square

  subroutine fill(column, value)
    real, intent(out) :: column(:)
    real, intent(in) :: value
    integer :: k
    do k = 1, size(column)
      column(k) = value
    end do
  end subroutine fill

  subroutine add_to_total(x)
    real, intent(in) :: x
    total = total + x
  end subroutine add_to_total

  subroutine scalars(n, a, b, answer)
    integer, intent(in) :: n
    real, intent(inout) :: a(n), b(n)
    real, intent(out) :: answer
    real :: t, s, p, least, most, kept
    integer :: i, found
    logical :: all_positive
    s = 0; p = 1; least = 9; most = 0; found = 0; all_positive = .true.
    do i = 1, n ! yes private=i,t shared=a,b,n
      t = square(a(i))
      b(i) = t
    end do
    do i = 1, n ! yes +=s,found *=p min=least max=most .and.=all_positive
      s = s + a(i) &
          - b(i)
      p = a(i) * p
      if (a(i) < least) least = a(i)
      most = max(most, abs(a(i)), b(i))
      if (a(i) > 0) then
        found = found + 1
      end if
      all_positive = all_positive .and. a(i) > 0
    end do
    do i = n, 1, -1 ! yes lastprivate=kept
      select case (i)
      case (1)
        kept = 0
      case default
        kept = a(i)
      end select
      block
        real :: own
        own = kept
        b(i) = own
      end block
    end do
    answer = kept
    do i = 1, n ! no s
      s = s + a(i)
      b(i) = s
    end do
    do i = 1, n ! no total
      call add_to_total(a(i))
    end do
    search: do i = 1, n ! no
      if (a(i) < 0) exit search
    end do search
    do i = 1, n ! no
      call random_number(a(i))
    end do
    do i = 1, n ! no
      print *, a(i)
    end do
    if (all_positive) answer = answer + s + p + least + most + found
  end subroutine scalars

  subroutine arrays(grid, f, at, p, q)
    real, intent(inout) :: grid(m, m)
    type(field), intent(inout) :: f
    integer, intent(in) :: at(m)
    real, pointer, intent(in) :: p(:), q(:)
    real :: work(m)
    real, allocatable :: heap(:, :)
    integer :: i, j
    do j = 1, m ! yes shared=grid
      call fill(value=real(j), column=grid(:, j))
    end do
    do j = 1, m ! yes private=work,i
      do i = 1, m
        work(i) = grid(i, j)
      end do
      grid(:, j) = work / sum(work)
    end do
    do i = 2, m - 1 ! yes shared=f
      f%new(i) = f%old(i - 1) + f%old(i + 1)
    end do
    do j = 2, m ! no grid
      grid(:, j) = grid(:, j - 1)
    end do
    do j = 2, m ! no grid
      call fill(grid(:, j), grid(1, j - 1))
    end do
    do i = 2, m ! no f
      associate (here => f%new(i))
        here = f%new(i - 1)
      end associate
    end do
    do i = 1, m ! no grid
      grid(at(i), 1) = 0
    end do
    allocate (heap(m, m), source=0.0)
    do j = 2, m ! no heap
      do i = 1, m
        heap(i, j) = heap(i - 1, j)
      end do
    end do
    do i = 1, m ! no p,q
      p(i) = q(i)
    end do
  end subroutine arrays

  subroutine overlapping(x, y)
    real, intent(inout) :: x(m), y(m)
    integer :: i
    do i = 2, m ! no x,y
      x(i) = y(i - 1)
    end do
  end subroutine overlapping

  subroutine caller(z)
    real, intent(inout) :: z(m + 1)
    call overlapping(z, z(2))
  end subroutine caller

  subroutine steps_and_strings(grid, sums, names, k)
    real, intent(inout) :: grid(m, m), sums(:)
    character(8), intent(out) :: names(m)
    integer, intent(inout) :: k
    character(8) :: text
    integer :: i, j
    do j = 1, m ! yes +=sums
      sums = sums + grid(:, j)
    end do
    do j = 1, m ! no sums
      sums = sums + grid(:, j) * sums(1)
    end do
    do i = 1, m ! yes linear=k shared=sums
      k = k + 2
      sums(k) = grid(i, 1)
    end do
    do i = 1, m ! yes private=text shared=names
      write (text, '(i8)') i
      names(i) = text
    end do
    do i = 2, m ! no names
      write (names(i), *) names(i - 1)(1:4)
    end do
    do i = 1, m ! no
      write (k, *) i
    end do
  end subroutine steps_and_strings

end module cases
