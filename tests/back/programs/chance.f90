program chance
   use mpi
   implicit none
   real(8) :: seen(4)
   integer(8) :: ticks
   integer :: ierr

   call MPI_Init(ierr)
   call random_number(seen(1))
   call system_clock(ticks)
   seen(2) = ticks
   call cpu_time(seen(3))
   seen(4) = MPI_Wtime()
   call MPI_Barrier(MPI_COMM_WORLD, ierr) ! SEEN
   call MPI_Finalize(ierr)
end program chance
