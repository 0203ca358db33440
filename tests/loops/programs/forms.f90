! Many kinds of statement in few lines, as a sample to be damaged.
module forms
  type cell
    real :: u(3)
  end type
contains
  real function twice(x) result(y)
    y = 2 * x
  end function
  subroutine step(c, a, n)
    type(cell), intent(inout) :: c(0:n)
    real :: a(n, 4)
    !$omp parallel do collapse(1) &
    !$omp reduction(+:s)
    rows: do i = 1, n, 2
      if (a(i, 1) > 1.e-3 .and. .not. i == 7) cycle rows
      associate (v => c(i - 1)%u)
        where (v > 0) v = twice(a(i, 2))**2 + [(j, j = 1, 3)]
      end associate
      select case (i)
      case (1:3); s = s + sum(a(i, :))
      case default; print *, 'it''s', i
      end select
    end do rows
    do concurrent (i = 1:n)
      block
        real :: t
        t = a(2 * i - 1, 1); a(i, 3) = max(t, -1.)
      end block
    end do
    do while (s > 1)
      forall (j = 1:4) a(1, j) = s / 2
    end do
  end subroutine
end module
