# The virtual GPU, as the packages hip and hip-lang.
get_filename_component(_haloscope_root "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
get_filename_component(_haloscope_root "${_haloscope_root}/../../.." ABSOLUTE)

set(hip_INCLUDE_DIR "${_haloscope_root}/include")
set(hip_INCLUDE_DIRS "${hip_INCLUDE_DIR}")
set(hip_LIBRARIES hip::host)
set(HIP_INCLUDE_DIRS "${hip_INCLUDE_DIR}")
set(HIP_LIBRARIES hip::host)
set(HIP_ROOT_DIR "${_haloscope_root}")
set(HIP_HIPCC_EXECUTABLE "${_haloscope_root}/bin/hipcc")
set(HIP_CXX_COMPILER "${CMAKE_CXX_COMPILER}")
set(HIP_PLATFORM amd)
set(HIP_COMPILER clang)
set(HIP_RUNTIME rocclr)
set(HIP_FOUND TRUE)
set(HIP_VERSION "${hip_VERSION}")
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)

foreach(_haloscope_target hip::amdhip64 hip::host hip::device hip-lang::host hip-lang::device)
  if(NOT TARGET ${_haloscope_target})
    add_library(${_haloscope_target} INTERFACE IMPORTED)
    set_target_properties(${_haloscope_target} PROPERTIES
      INTERFACE_INCLUDE_DIRECTORIES "${hip_INCLUDE_DIR}"
      INTERFACE_LINK_LIBRARIES "${_haloscope_root}/lib/libamdhip64.so")
    if(_haloscope_target STREQUAL "hip::device")
      set_property(TARGET hip::device PROPERTY INTERFACE_COMPILE_OPTIONS
        "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-x hip>")
      foreach(_haloscope_arch IN LISTS GPU_TARGETS AMDGPU_TARGETS)
        set_property(TARGET hip::device APPEND PROPERTY INTERFACE_COMPILE_OPTIONS
          "$<$<COMPILE_LANGUAGE:CXX>:--offload-arch=${_haloscope_arch}>")
      endforeach()
    endif()
  endif()
endforeach()
