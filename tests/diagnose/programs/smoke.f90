! Smoke in a wind, between walls. Strips of columns, with two layers of ghosts and a limiter.
module strips
   use mpi
   implicit none(type, external)
   private
   integer, parameter, public :: dp = kind(1d0), total_x = 32, ny = 14
   integer, public :: nx, first_x, rank, west, east
   public :: decompose, exchange
contains
   subroutine decompose()
      integer :: ranks, ierr
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
      call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
      nx = total_x/ranks
      first_x = rank*nx
      west = merge(MPI_PROC_NULL, rank - 1, rank == 0)
      east = merge(MPI_PROC_NULL, rank + 1, rank == ranks - 1)
   end subroutine decompose

   subroutine exchange(a, depth)
      real(dp), intent(inout) :: a(-1:nx + 2, ny)
      integer, intent(in) :: depth
      real(dp), asynchronous :: send_low(64), send_high(64), recv_low(64), recv_high(64)
      integer :: j, d, slot, r(4), ierr
      do j = 1, ny
         do d = 1, depth
            slot = d + (j - 1)*depth
            send_low(slot) = a(d, j)
            send_high(slot) = a(nx + 1 - d, j)
         end do
      end do
      call MPI_Irecv(recv_low, ny*depth, MPI_REAL8, west, 1, MPI_COMM_WORLD, r(1), ierr)
      call MPI_Irecv(recv_high, ny*depth, MPI_REAL8, east, 2, MPI_COMM_WORLD, r(2), ierr)
      call MPI_Isend(send_high, ny*depth, MPI_REAL8, east, 1, MPI_COMM_WORLD, r(3), ierr)
      call MPI_Isend(send_low, ny*depth, MPI_REAL8, west, 2, MPI_COMM_WORLD, r(4), ierr)
      call MPI_Waitall(4, r, MPI_STATUSES_IGNORE, ierr)
      if (west /= MPI_PROC_NULL) then
         do j = 1, ny
            do d = 1, depth
               slot = d + (j - 1)*depth
               a(1 - d, j) = recv_low(slot)
            end do
         end do
      end if
      if (east /= MPI_PROC_NULL) then
         do j = 1, ny
            do d = 1, depth
               slot = d + (j - 1)*depth
               a(nx + d, j) = recv_high(slot)
            end do
         end do
      end if
      do d = 1, depth
         if (first_x == 0) a(1 - d, :) = a(d, :)
         if (first_x + nx == total_x) a(nx + d, :) = a(nx + 1 - d, :)
      end do
   end subroutine exchange
end module strips

program smoke
   use mpi
   use strips, only: dp, total_x, nx, ny, first_x, rank, decompose, exchange
   implicit none(type, external)
   real(dp), allocatable :: c(:, :), wind(:, :), mixing(:, :), flux(:, :)
   real(dp) :: x, own, fastest, dt, behind, ahead, slope, spread, total
   integer :: i, j, step, ierr

   call MPI_Init(ierr)
   call decompose()
   allocate (c(-1:nx + 2, ny), wind(-1:nx + 2, ny), mixing(-1:nx + 2, ny), source=0.0_dp)
   allocate (flux(0:nx, ny))
   do j = 1, ny
      do i = 1, nx
         x = real(first_x + i, dp)/total_x
         c(i, j) = 1 + sin(7*x + 0.3_dp*j)*exp(-x)
         wind(i, j) = 1 + 0.4_dp*x + 0.1_dp*cos(0.5_dp*j)
      end do
   end do
   call exchange(wind, 1)
   own = maxval(wind(1:nx, :))
   call MPI_Allreduce(own, fastest, 1, MPI_REAL8, MPI_MAX, MPI_COMM_WORLD, ierr)
   dt = 0.4_dp/fastest
   slope = 0
   do step = 1, 12
      call exchange(c, 2)
      do j = 1, ny
         do i = 1, nx
            mixing(i, j) = 0.02_dp + 0.1_dp*abs(c(i + 1, j) - c(i - 1, j)) ! USES c
         end do
      end do
      call exchange(mixing, 1)
      do j = 1, ny
         do i = 0, nx
            behind = c(i, j) - c(i - 1, j) ! USES c
            ahead = c(i + 1, j) - c(i, j) ! USES c
            slope = 0
            if (behind*ahead > 0) slope = behind*ahead/(behind + ahead)
            spread = (mixing(i, j) + mixing(i + 1, j))*ahead ! USES mixing
            flux(i, j) = (wind(i, j) + wind(i + 1, j))/2*(c(i, j) + slope) - spread ! USES wind
         end do
      end do
      do j = 1, ny
         do i = 1, nx
            c(i, j) = c(i, j) - dt*(flux(i, j) - flux(i - 1, j))
         end do
      end do
   end do
   own = sum(c(1:nx, :)**2)
   call MPI_Reduce(own, total, 1, MPI_REAL8, MPI_SUM, 0, MPI_COMM_WORLD, ierr)
   if (rank == 0) print "(a, es18.10)", "result", total
   deallocate (c, wind, mixing, flux)
   call MPI_Finalize(ierr)
end program smoke
