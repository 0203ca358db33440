module scaling
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none (type, external)
  private
  public :: twice
  interface
    integer(c_int) function twice(value) bind(c)
      import :: c_int
      implicit none (type, external)
      integer(c_int), value, intent(in) :: value
    end function twice
  end interface
end module scaling
