# Libraries that send the CPU's tests to the CUDA kernels; see copying_backend.cc. Each target
# calipers_on_<place> makes <place>/libcalipers.so.0 and <place>/device_tests.

find_package(GTest QUIET)
find_package(Threads REQUIRED)
add_compile_options(-Wall -Wextra)
include_directories(${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)

# `runtime` provides <cuda_runtime.h>.
function(add_harness name runtime)
  add_library(calipers_${name}_copying OBJECT copying_backend.cc)
  add_library(calipers_${name}_tests OBJECT device_test.cc routes_test.cc)
  target_link_libraries(calipers_${name}_copying PUBLIC ${runtime})
  target_link_libraries(calipers_${name}_tests PUBLIC ${runtime} GTest::gtest_main)
endfunction()

function(add_place place harness)
  add_library(calipers_${place}_library SHARED)
  target_link_libraries(calipers_${place}_library PRIVATE calipers_front calipers_${harness}_copying
                                                          Threads::Threads ${ARGN})
  set_target_properties(calipers_${place}_library PROPERTIES OUTPUT_NAME calipers
                        SOVERSION ${PROJECT_VERSION_MAJOR} LIBRARY_OUTPUT_DIRECTORY ${place})
  add_executable(calipers_on_${place})
  target_link_libraries(calipers_on_${place} PRIVATE calipers_${harness}_tests calipers_${place}_library)
  set_target_properties(calipers_on_${place} PROPERTIES OUTPUT_NAME device_tests
                        RUNTIME_OUTPUT_DIRECTORY ${place})
endfunction()

if(CALIPERS_CUDA)
  add_harness(gpu CUDA::cudart_static)
  add_place(gpu gpu calipers_cuda)
endif()

add_library(calipers_shim_headers INTERFACE)
target_include_directories(calipers_shim_headers INTERFACE shim)
target_compile_definitions(calipers_shim_headers INTERFACE CALIPERS_SHRINK_LIMITS)
add_harness(shim calipers_shim_headers)

add_library(calipers_shim OBJECT shim/block.cc shim/cuda_runtime.cc)
target_link_libraries(calipers_shim PRIVATE calipers_shim_headers)
# A shadow stack would not follow the fibres.
target_compile_options(calipers_shim PRIVATE -fno-sanitize=all -fcf-protection=none)

get_target_property(kernel_sources calipers_cuda KERNEL_SOURCES)
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)

# The kernels, as host code. Being native gives them FMA instructions.
function(add_shim_place place)
  add_library(calipers_${place}_kernels OBJECT ${kernel_sources})
  target_link_libraries(calipers_${place}_kernels PRIVATE calipers_shim_headers)
  set_target_properties(calipers_${place}_kernels PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_include_directories(calipers_${place}_kernels BEFORE PRIVATE shim)
  target_compile_options(calipers_${place}_kernels PRIVATE -march=native -ffp-contract=off
                         -fno-math-errno -fno-strict-aliasing -Wshadow -Wno-unknown-pragmas ${ARGN})
  add_place(${place} shim calipers_shim calipers_${place}_kernels)
endfunction()

add_shim_place(shim -O2)

set(sanitize -fsanitize=address,alignment,bounds,shift -fno-sanitize-recover=all)
add_shim_place(sanitized_shim -O1 -g1 ${sanitize})
target_link_options(calipers_sanitized_shim_library PUBLIC ${sanitize})
