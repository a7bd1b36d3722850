# Defines calipers_cuda. Its property KERNEL_SOURCES lets the tests compile the same files.

set(sources
    backend.cc
    elementwise/engine.cu
    gradient/distances.cu
    gradient/neighbours.cu
    gradient/tangents.cu
    gradient/totals.cu
    matrix/distances.cu
    pairs/codes.cu
    pairs/packed_set.cu
    reduce/fused.cu
    reduce/reductions.cu
    reduce/slabs.cu
    search/direct.cu
    search/farthest_points.cu
    search/neighbours.cu
    search/radius.cu
    search/screen.cu
    sequences.cu)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

if(CALIPERS_CUDA)
  add_library(calipers_cuda OBJECT ${sources})
  list(JOIN host_options , forwarded)
  # The formulas use constexpr parts of the standard library, and count every rounding.
  set(options --expt-relaxed-constexpr --fmad=false -Xcompiler=${forwarded})
  target_compile_options(calipers_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${options}>")
  # A few bytes spill in CUB's own kernels, which must not hide a warning about ours.
  set_source_files_properties(sequences.cu PROPERTIES COMPILE_OPTIONS -Xptxas=--disable-warnings)
  # The static runtime loads the driver on first use, so the library loads without one.
  target_link_libraries(calipers_cuda PUBLIC CUDA::cudart_static)
else()
  add_library(calipers_cuda OBJECT absent.cc)
endif()
set_target_properties(calipers_cuda PROPERTIES KERNEL_SOURCES "${sources}")
