include(${PROJECT_SOURCE_DIR}/cmake/Highway.cmake)
find_package(Threads REQUIRED)

# The error bounds count every rounding, so the compiler may not fuse operations on its own.
set(host_options -Wall -Wextra -Wshadow -ffp-contract=off -fno-math-errno)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${host_options}>")
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# All but the back ends.
add_library(
  calipers_front OBJECT
  capi/distance.cc
  capi/elementwise.cc
  capi/library.cc
  capi/log.cc
  capi/plan.cc
  capi/reduction.cc
  capi/search.cc
  capi/translate.cc
  core/elementwise_job.cc
  core/monitor.cc
  core/overlap.cc
  core/plan.cc
  core/promotion.cc
  core/tensor.cc
  core/thread_pool.cc
  core/way.cc
  core/workers.cc
  ops/acos.cc
  ops/backends.cc
  ops/cast.cc
  ops/cdist.cc
  ops/div.cc
  ops/elementwise.cc
  ops/farthest_points.cc
  ops/index.cc
  ops/neighbours.cc
  ops/pairs.cc
  ops/pdist.cc
  ops/radius.cc
  ops/reduction.cc
  ops/search.cc)
target_include_directories(calipers_front PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(calipers_front PRIVATE CALIPERS_VERSION="${PROJECT_VERSION}")
# These files are short, and reading the standard headers for each would take most of their time.
set_target_properties(calipers_front PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_subdirectory(cuda)

add_library(calipers SHARED cpu/instruction_sets.cc)
target_include_directories(calipers PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(calipers PRIVATE calipers_front calipers_cuda Threads::Threads)
set_target_properties(calipers PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})
link_as_c_library(calipers)

set(kernel_sources
    cpu/backend.cc
    cpu/elementwise/arithmetic.cc
    cpu/elementwise/conversions.cc
    cpu/elementwise/engine.cc
    cpu/elementwise/strided_copy.cc
    cpu/gradient/distances.cc
    cpu/gradient/neighbours.cc
    cpu/gradient/tangents.cc
    cpu/matrix/distances.cc
    cpu/pairs/centre.cc
    cpu/pairs/codes.cc
    cpu/pairs/integer_form.cc
    cpu/pairs/metric_kernels.cc
    cpu/pairs/packer.cc
    cpu/pairs/product_form.cc
    cpu/pairs/strided_matrix.cc
    cpu/pairs/tile_loop.cc
    cpu/reduce/reductions.cc
    cpu/reduce/term_kernels.cc
    cpu/search/farthest_points.cc
    cpu/search/index.cc
    cpu/search/lanes/nearest.cc
    cpu/search/neighbours.cc
    cpu/search/radius.cc
    cpu/search/tree/builder.cc)

# Compiles the kernels into namespace calipers::cpu::<name>. Call it from the oldest instruction set
# to the newest: of an inline function from a shared header the linker keeps the first copy, which
# must run wherever any of its callers does.
function(add_instruction_set name)
  add_library(calipers_${name} OBJECT ${kernel_sources})
  target_compile_definitions(calipers_${name} PRIVATE CALIPERS_ISA=${name})
  target_compile_options(calipers_${name} PRIVATE ${ARGN})
  target_link_libraries(calipers_${name} PRIVATE calipers_highway)
  if(NOT CMAKE_UNITY_BUILD)
    target_precompile_headers(calipers_${name} PRIVATE <algorithm> <atomic> <functional> <memory> <sstream>
                                                       <hwy/highway.h>)
  endif()
  target_link_libraries(calipers PRIVATE calipers_${name})
endfunction()

add_instruction_set(baseline)
if(CALIPERS_DISPATCH AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(calipers PRIVATE CALIPERS_X86_DISPATCH)
  add_instruction_set(avx2 -march=x86-64-v3)
  if(CALIPERS_AVX512)
    target_compile_definitions(calipers PRIVATE CALIPERS_AVX512)
    add_instruction_set(avx512 -march=x86-64-v4)
  endif()
endif()
