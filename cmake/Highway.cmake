# Defines calipers_highway. The kernels use static dispatch, so only Highway's headers are needed:
# an installed copy, else conda-forge's, else upstream's.

find_package(hwy 1.4 CONFIG QUIET)
if(hwy_FOUND)
  get_target_property(highway_headers hwy::hwy INTERFACE_INCLUDE_DIRECTORIES)
else()
  set(highway_prefix "${PROJECT_BINARY_DIR}/highway")
  set(highway_headers "${highway_prefix}/include")
  find_program(CALIPERS_CONDA NAMES micromamba conda)
  if(CALIPERS_CONDA AND NOT EXISTS "${highway_headers}/hwy/highway.h")
    message(STATUS "Fetching Highway from conda-forge")
    execute_process(COMMAND "${CALIPERS_CONDA}" create --yes --quiet --prefix "${highway_prefix}"
                            --override-channels --channel conda-forge libhwy=1.4)
  endif()
  if(NOT EXISTS "${highway_headers}/hwy/highway.h")
    include(FetchContent)
    FetchContent_Declare(
      highway
      GIT_REPOSITORY https://github.com/google/highway.git
      GIT_TAG 2607d3b5b0113992fe84d3848859eae13b3b52c1 # 1.4.0
      SOURCE_SUBDIR headers-only) # No such folder, so nothing is built.
    FetchContent_MakeAvailable(highway)
    set(highway_headers "${highway_SOURCE_DIR}")
  endif()
endif()

add_library(calipers_highway INTERFACE)
target_include_directories(calipers_highway SYSTEM INTERFACE ${highway_headers})
# HWY_HEADER_ONLY: the assertions of debug and sanitizer builds would need its library too.
target_compile_definitions(calipers_highway INTERFACE HWY_COMPILE_ONLY_STATIC HWY_HEADER_ONLY
                                                      HWY_DISABLE_PCLMUL_AES)
