# For projects that look for HIP as a module. Its macros become CMake's own HIP language.
get_filename_component(_haloscope_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_haloscope_folder}/hip-config.cmake")

macro(_haloscope_add command target)
  enable_language(HIP)
  cmake_parse_arguments(_haloscope "" "" "HIPCC_OPTIONS;CLANG_OPTIONS;NVCC_OPTIONS" ${ARGN})
  foreach(_haloscope_source IN LISTS _haloscope_UNPARSED_ARGUMENTS)
    get_source_file_property(_haloscope_is_hip "${_haloscope_source}" HIP_SOURCE_PROPERTY_FORMAT)
    if(_haloscope_is_hip OR _haloscope_source MATCHES "\\.cu$")
      set_source_files_properties("${_haloscope_source}" PROPERTIES LANGUAGE HIP
        COMPILE_OPTIONS "${_haloscope_HIPCC_OPTIONS};${_haloscope_CLANG_OPTIONS}")
    endif()
  endforeach()
  cmake_language(CALL ${command} ${target} ${_haloscope_UNPARSED_ARGUMENTS})
endmacro()

macro(hip_add_executable)
  _haloscope_add(add_executable ${ARGN})
endmacro()

macro(hip_add_library)
  _haloscope_add(add_library ${ARGN})
endmacro()
