program steps
  implicit none
  integer :: spaced(200), sums(4), next, i
  spaced = 0
  sums = [1, 2, 3, 4]
  next = 1
  do i = 1, 90 ! spreads
    spaced(next) = i
    next = next + 2
    sums = sums + i * [0, 1, 2, 3]
  end do
  print *, next, spaced(101), sums
end program steps
