! Reads the problem: one setting a line, and comments after a #.
module deck
  use, intrinsic :: iso_c_binding, only: c_double, c_int
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none (type, external)
  private
  public :: dp, region, problem, read_deck, give_up

  integer, parameter :: dp = c_double
  integer, parameter :: everywhere = 0, rectangle = 1, circle = 2

  ! Part of the box with its gas. A later region covers an earlier one. As in block.h.
  type, bind(c) :: region
    integer(c_int) :: shape = everywhere
    real(dp) :: density = 0, energy = 0
    real(dp) :: extent(4) = 0
  end type region

  type :: problem
    integer :: cells(2) = 0
    real(dp) :: box(2) = 0
    real(dp) :: end_time = 0
    integer :: end_step = huge(0)
    type(region), allocatable :: regions(:)
  end type problem

contains

  function read_deck(path) result(setup)
    character(*), intent(in) :: path
    type(problem) :: setup
    character(256) :: line, key
    type(region) :: new
    integer :: unit, status

    open (newunit=unit, file=path, status="old", action="read", iostat=status)
    if (status /= 0) call give_up("cannot read the deck " // path)
    allocate (setup%regions(0))
    do
      read (unit, "(a)", iostat=status) line
      if (status /= 0) exit
      if (index(line, achar(0)) > 0) call give_up(path // " is saved as UTF-16; save it as UTF-8")
      ! In UTF-8, every long dash and minus sign starts with this byte.
      if (index(line(:index(line // "#", "#") - 1), char(226)) > 0) then
        call give_up(path // " has a long dash or another typeset sign: " // trim(line))
      end if
      line = plain(line)
      if (line == "") cycle

      new = region()
      read (line, *) key
      select case (key)
      case ("cells")
        read (line, *, iostat=status) key, setup%cells
      case ("box")
        read (line, *, iostat=status) key, setup%box
      case ("end_time")
        read (line, *, iostat=status) key, setup%end_time
      case ("end_step")
        read (line, *, iostat=status) key, setup%end_step
      case ("gas")
        read (line, *, iostat=status) key, new%density, new%energy
      case ("rectangle")
        new%shape = rectangle
        read (line, *, iostat=status) key, new%density, new%energy, new%extent
      case ("circle")
        new%shape = circle
        read (line, *, iostat=status) key, new%density, new%energy, new%extent(1:3)
      case default
        call give_up(path // " has an unknown setting: " // trim(line))
      end select
      ! A decimal comma would be read as two numbers.
      if (status /= 0 .or. index(line, ",") > 0) then
        call give_up(path // " needs numbers such as 2.5, with spaces between: " // trim(line))
      end if
      if (any(key == [character(9) :: "gas", "rectangle", "circle"])) then
        if (min(new%density, new%energy) <= 0) call give_up("gas must be positive: " // trim(line))
        setup%regions = [setup%regions, new]
      end if
    end do
    close (unit)

    if (any(setup%cells < 2) .or. any(setup%box <= 0) .or. setup%end_time <= 0 .or. &
        .not. any(setup%regions%shape == everywhere)) then
      call give_up(path // " must set cells (at least 2 each way), box, end_time and gas")
    end if
  end function read_deck

  ! In lower case, without its comment, and with spaces for whatever else an editor put in.
  function plain(line)
    character(*), intent(in) :: line
    character(len(line)) :: plain
    integer :: i

    plain = line(:index(line // "#", "#") - 1)
    do i = 1, len(plain)
      select case (plain(i:i))
      case ("A":"Z")
        plain(i:i) = achar(iachar(plain(i:i)) + 32)
      case ("!":"@", "[":"~")
      case default
        plain(i:i) = " "
      end select
    end do
  end function plain

  subroutine give_up(why)
    character(*), intent(in) :: why

    write (error_unit, "(a)") "hydro: " // why
    stop 1, quiet=.true.
  end subroutine give_up

end module deck
