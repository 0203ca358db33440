! Fills a field's two ghost layers, from the neighbouring ranks or by mirroring at a wall.
module halo
  use, intrinsic :: iso_c_binding, only: c_loc, c_ptr
  use mpi_f08, only: mpi_double_precision, mpi_irecv, mpi_isend, mpi_proc_null, mpi_request, &
                     mpi_request_null, mpi_statuses_ignore, mpi_waitall
  use deck, only: dp
  use gpu, only: field_side, mirror_side, pack_side, unpack_side
  use mesh, only: block, grid, neighbour
  implicit none (type, external)
  private
  public :: exchange

  integer, parameter :: low = 1, high = 2

contains

  ! `points_along` is the axis of a vector's component, which changes sign at that axis's walls.
  subroutine exchange(field, points_along)
    real(dp), pointer, intent(in) :: field(:, :)
    integer, intent(in), optional :: points_along
    real(dp) :: sign(2)
    integer :: axis

    sign = 1
    if (present(points_along)) sign(points_along) = -1
    ! x first, so that the messages along y carry the corners.
    do axis = 1, 2
      call exchange_along(axis, c_loc(field(-1, -1)), shape(field), sign(axis))
    end do
  end subroutine exchange

  subroutine exchange_along(axis, field, sizes, sign)
    integer, intent(in) :: axis, sizes(2)
    type(c_ptr), intent(in) :: field
    real(dp), intent(in) :: sign
    real(dp), asynchronous, dimension(2 * sizes(3 - axis), low:high) :: outgoing, incoming
    type(field_side) :: sides(low:high)
    type(mpi_request) :: requests(4)
    integer :: side, peer, count

    count = size(outgoing, 1)
    requests = mpi_request_null
    do side = low, high
      sides(side) = field_side(axis - 1, side - low, sizes(axis) - block%cells(axis) - 4, count / 2)
      peer = neighbour(side, axis)
      if (peer == mpi_proc_null) cycle
      call mpi_irecv(incoming(:, side), count, mpi_double_precision, peer, tag(axis, side), &
                     grid, requests(side))
      call pack_side(block, sides(side), field, outgoing(:, side))
      call mpi_isend(outgoing(:, side), count, mpi_double_precision, peer, tag(axis, side), &
                     grid, requests(2 + side))
    end do
    call mpi_waitall(4, requests, mpi_statuses_ignore)

    do side = low, high
      if (neighbour(side, axis) == mpi_proc_null) then
        call mirror_side(block, sides(side), sign, field)
      else
        call unpack_side(block, sides(side), incoming(:, side), field)
      end if
    end do
  end subroutine exchange_along

  ! A message's tag names the side by which it leaves.
  integer function tag(axis, side)
    integer, intent(in) :: axis, side

    tag = 10 * axis + side
  end function tag

end module halo
