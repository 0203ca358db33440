! With an argument it writes past an array and deallocates through two pointers.
program faults
  use, intrinsic :: iso_fortran_env, only: real64
  use mpi_f08, only: mpi_init, mpi_finalize
  implicit none (type, external)
  real(real64), allocatable :: field(:), kept(:, :)
  real(real64), pointer :: buffer(:), twin(:)
  character(:), allocatable :: text
  integer :: i

  call mpi_init()
  text = "grown"
  text = text // " twice"
  allocate (kept(3, 3))
  allocate (field(7)) ! field
  do i = 1, 7 + command_argument_count()
    field(i) = i ! filled
  end do
  allocate (buffer(4)) ! buffer
  twin => buffer
  deallocate (buffer) ! first
  if (command_argument_count() > 0) deallocate (twin) ! second
  print *, text, sum(field)
  call mpi_finalize()
end program faults
