module haloscope_host
  implicit none
  integer, parameter :: invalid_value = 1, out_of_memory = 2
contains
  ! nvfortran takes counts, streams and votes of any kind.
  integer(8) function whole(number)
    class(*), optional :: number
    whole = 0
    if (.not. present(number)) return
    select type (number)
    type is (integer(1)); whole = number
    type is (integer(2)); whole = number
    type is (integer(4)); whole = number
    type is (integer(8)); whole = number
    type is (logical(4)); whole = merge(1, 0, number)
    class default; error stop 'a CUDA Fortran routine was given something else for an integer'
    end select
  end function
end module
