! What the threads of a block do together. `position` is the call's place in the source.
module haloscope_warp
  use haloscope_grid, only: warpsize
  implicit none
  ! As a source lane, it asks for the mask of the lanes whose value is not 0.
  integer(4), parameter :: every_lane = 64
  interface
    integer(8) function exchange(position, value, lane) bind(c, name="__haloscope_exchange")
      integer(4), value :: position, lane
      integer(8), value :: value
    end function
    ! Counted from 0.
    integer(4) function own_lane() bind(c, name="haloscope_lane")
    end function
    integer(4) function count_at_barrier(position, vote) bind(c, name="__haloscope_barrier")
      integer(4), value :: position, vote
    end function
  end interface
contains
  ! `width` cuts the warp into groups. A lane with no source in its group keeps its own value.
  integer(4) function source_lane(how, amount, width) result(source)
    character :: how
    integer(4) :: amount, group, lane, first
    integer(4), optional :: width
    group = warpsize
    if (present(width)) group = min(max(width, 1), warpsize)
    lane = own_lane()
    first = lane - mod(lane, group)
    select case (how)
    case ('='); source = first + modulo(amount - 1, group)
    case ('-'); source = merge(lane - amount, lane, lane - amount >= first)
    case ('+'); source = lane + amount
    case default; source = ieor(lane, amount)
    end select
    if (source < 0 .or. source >= first + group) source = lane
  end function

  integer(4) function truth(vote)
    use haloscope_host, only: whole
    class(*) :: vote
    truth = merge(1, 0, whole(vote) /= 0)
  end function

  integer(4) function haloscope_ballot(position, vote)
    integer(4) :: position
    class(*) :: vote
    haloscope_ballot = transfer(exchange(position, int(truth(vote), 8), every_lane), 0_4)
  end function

  integer(4) function haloscope_activemask(position)
    integer(4) :: position
    haloscope_activemask = haloscope_ballot(position, .true.)
  end function

#define VOTE(name, outcome) integer(4) function name(position, vote); integer(4) :: position; class(*) :: vote; name = outcome; end function
  VOTE(haloscope_anythreads, truth(haloscope_ballot(position, vote)))
  VOTE(haloscope_allthreads, 1 - truth(haloscope_ballot(position, 1 - truth(vote))))
  VOTE(haloscope_syncthreads_count, count_at_barrier(position, truth(vote)))
  VOTE(haloscope_syncthreads_or, truth(count_at_barrier(position, truth(vote))))
  VOTE(haloscope_syncthreads_and, 1 - truth(count_at_barrier(position, 1 - truth(vote))))

#define MASKED(name, outcome) integer(4) function name(position, mask, vote); integer(4) :: position, mask; class(*) :: vote; name = outcome; end function
  MASKED(haloscope_ballot_sync, iand(mask, haloscope_ballot(position, vote)))
  MASKED(haloscope_any_sync, truth(haloscope_ballot_sync(position, mask, vote)))
  MASKED(haloscope_all_sync, 1 - truth(haloscope_ballot_sync(position, mask, 1 - truth(vote))))
end module

module haloscope_integer4
#define T integer(4)
#define WHOLE
#include "typed.inc"
end module

module haloscope_integer8
#define T integer(8)
#define WHOLE
#include "typed.inc"
end module

module haloscope_real4
#define T real(4)
#include "typed.inc"
end module

module haloscope_real8
#define T real(8)
#include "typed.inc"
end module
