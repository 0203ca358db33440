! At each step, all of `box%u` is the step's number, but for one step. Usage: swap STEPS SPOILED.
program swap
  use, intrinsic :: iso_fortran_env, only: real64
  implicit none (type, external)
  type :: holder
    real(real64), allocatable :: u(:)
  end type holder
  type(holder) :: box
  real(real64), allocatable :: next(:), old(:)
  integer :: n, step, steps, spoiled
  character(len=16) :: word

  call get_command_argument(1, word)
  read (word, *) steps
  call get_command_argument(2, word)
  read (word, *) spoiled
  n = 8
  allocate (box%u(n), next(n))
  box%u = 0
  do step = 1, steps
    if (mod(step, 100) == 0) then
      call move_alloc(next, old)
      allocate (next(n))
    end if
    next = step
    if (step == spoiled) next(6) = step + 1
    call move_alloc(box%u, old)
    call move_alloc(next, box%u)
    call move_alloc(old, next) ! CHECKED
    next(1) = 0
  end do
  deallocate (box%u, next)
end program swap
