! Calls C and a module of its own, and is listed before both.
program main
  use mpi_f08, only: mpi_init, mpi_finalize
  use scaling, only: twice
  implicit none (type, external)
  call mpi_init()
  print "(a, i0)", "answer ", twice(21)
  call mpi_finalize()
end program main
