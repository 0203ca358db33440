! Included once for each numeric type, T. One thread runs at a time, so atomics need no lock.
  use haloscope_warp, only: exchange, source_lane
  implicit none
  private
#define GENERIC(name, specific) public :: name; interface name; module procedure specific; end interface
  GENERIC(haloscope_atomicadd, add)
  GENERIC(haloscope_atomicsub, subtract)
  GENERIC(haloscope_atomicmax, maximum)
  GENERIC(haloscope_atomicmin, minimum)
  GENERIC(haloscope_atomicexch, replace)
  GENERIC(haloscope_atomiccas, compare_and_swap)
  GENERIC(haloscope_shfl, shuffle)
  GENERIC(haloscope_shfl_up, shuffle_up)
  GENERIC(haloscope_shfl_down, shuffle_down)
  GENERIC(haloscope_shfl_xor, shuffle_xor)
  GENERIC(haloscope_load, load)
  GENERIC(cudamalloc, reserve)
  GENERIC(cudafree, release)
#ifdef WHOLE
  GENERIC(haloscope_atomicand, bit_and)
  GENERIC(haloscope_atomicor, bit_or)
  GENERIC(haloscope_atomicxor, bit_xor)
  GENERIC(haloscope_atomicinc, increment)
  GENERIC(haloscope_atomicdec, decrement)
  GENERIC(haloscope_ffs, first_set)
#else
  GENERIC(haloscope_rsqrt, reciprocal_root)
  GENERIC(haloscope_divide, divide)
#endif
contains
#define ATOMIC(name, new) function name(mem, value) result(old); T :: mem, value, old; old = mem; mem = new; end function
  ATOMIC(add, old + value)
  ATOMIC(subtract, old - value)
  ATOMIC(maximum, max(old, value))
  ATOMIC(minimum, min(old, value))
  ATOMIC(replace, value)

  function compare_and_swap(mem, comp, val) result(old)
    T :: mem, comp, val, old
    old = mem
    if (old == comp) mem = val
  end function

#define SHUFFLE(name, how) function name(position, var, amount, width) result(got); T :: var, got; integer(4) :: position, amount; integer(4), optional :: width; got = from_lane(position, var, source_lane(how, amount, width)); end function
  SHUFFLE(shuffle, '=')
  SHUFFLE(shuffle_up, '-')
  SHUFFLE(shuffle_down, '+')
  SHUFFLE(shuffle_xor, '^')

  function from_lane(position, var, lane) result(got)
    T :: var, got
    integer(4) :: position, lane
    got = transfer(exchange(position, transfer([var, var], 0_8), lane), var)
  end function

  elemental function load(mem)
    T, intent(in) :: mem
    T :: load
    load = mem
  end function

  integer function reserve(devptr, count) result(status)
    use haloscope_host, only: whole, out_of_memory
    T, allocatable :: devptr(:)
    class(*) :: count
    allocate (devptr(whole(count)), stat=status)
    if (status /= 0) status = out_of_memory
  end function

  integer function release(devptr) result(status)
    T, allocatable :: devptr(:)
    if (allocated(devptr)) deallocate (devptr)
    status = 0
  end function

#ifdef WHOLE
  ATOMIC(bit_and, iand(old, value))
  ATOMIC(bit_or, ior(old, value))
  ATOMIC(bit_xor, ieor(old, value))
  ATOMIC(increment, merge(old - old, old + 1, bge(old, value)))
  ATOMIC(decrement, merge(value, old - 1, old == 0 .or. bgt(old, value)))

  elemental integer function first_set(i)
    T, intent(in) :: i
    first_set = merge(0, trailz(i) + 1, i == 0)
  end function
#else
  elemental function reciprocal_root(x) result(y)
    T, intent(in) :: x
    T :: y
    y = 1 / sqrt(x)
  end function

  elemental function divide(x, y) result(z)
    T, intent(in) :: x, y
    T :: z
    z = x / y
  end function
#endif
#undef T
#undef WHOLE
