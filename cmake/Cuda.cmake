# Defines the option CALIPERS_CUDA. It is on by default where there is a GPU and a toolkit that
# suits it. While it is off, `cuda_obstacle` says why.

set(oldest_toolkit 12.6)
set(oldest_card 8.0)

# Sets `complaint` if nvcc, its host compiler and this CMake cannot together build a small kernel.
function(try_toolkit architecture)
  set(folder ${PROJECT_BINARY_DIR}/cuda_probe)
  set(options -DCMAKE_CUDA_COMPILER=${CUDAToolkit_NVCC_EXECUTABLE}
              -DCMAKE_CUDA_ARCHITECTURES=${architecture})
  foreach(name CMAKE_CXX_COMPILER CMAKE_CUDA_HOST_COMPILER CMAKE_CUDA_FLAGS CMAKE_MAKE_PROGRAM)
    if(${name})
      list(APPEND options "-D${name}=${${name}}")
    endif()
  endforeach()
  set(capture OUTPUT_VARIABLE log ERROR_VARIABLE log RESULT_VARIABLE failed)
  execute_process(COMMAND ${CMAKE_COMMAND} --fresh -G ${CMAKE_GENERATOR} -B ${folder} ${options}
                          -S ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/cuda_probe ${capture})
  if(NOT failed)
    execute_process(COMMAND ${CMAKE_COMMAND} --build ${folder} --clean-first ${capture})
  endif()
  if(failed)
    # The first line with a compiler's error, or else all.
    string(REGEX MATCH "(error|fatal) *:.[^\n]*" complaint "${log}")
    if(NOT complaint)
      set(complaint "${log}")
    endif()
    return(PROPAGATE complaint)
  endif()
endfunction()

# Sets `cuda_obstacle` if this machine's toolkit cannot build for its cards, else `architectures`.
function(probe_cuda cards)
  list(SORT cards COMPARE NATURAL)
  list(GET cards -1 newest)
  find_package(CUDAToolkit ${oldest_toolkit} QUIET)
  if(newest VERSION_LESS oldest_card)
    set(cuda_obstacle "the GPU's compute capability is ${newest}, and ${oldest_card} is the least")
  elseif(NOT CUDAToolkit_FOUND)
    set(cuda_obstacle "no CUDA toolkit of version ${oldest_toolkit} or later was found")
  else()
    list(FILTER cards EXCLUDE REGEX "^[0-7]\\.")
    list(TRANSFORM cards REPLACE "\\." "" OUTPUT_VARIABLE architectures)
    list(REMOVE_DUPLICATES architectures)
    list(GET architectures -1 newest)
    # A build that is told which way to go need not try.
    if(NOT DEFINED CALIPERS_CUDA)
      try_toolkit(${newest})
    endif()
    if(complaint)
      set(cuda_obstacle "CUDA ${CUDAToolkit_VERSION} could not build a small kernel: ${complaint}")
    endif()
  endif()
  return(PROPAGATE cuda_obstacle architectures)
endfunction()

execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                OUTPUT_VARIABLE listing ERROR_VARIABLE listing)
string(REGEX MATCHALL "(^|\n)[0-9]+\\.[0-9]" cards "${listing}")
list(TRANSFORM cards STRIP)
string(STRIP "${listing}" listing)

set(architectures 80-real 90)
if(cards)
  probe_cuda("${cards}")
elseif(listing)
  set(cuda_obstacle "nvidia-smi listed no GPU: ${listing}")
else()
  set(cuda_obstacle "the machine that built it had no NVIDIA GPU")
endif()

# An obstacle is not cached, so a later build takes up a toolkit that has been put right.
if(DEFINED CALIPERS_CUDA)
  set(cuda_obstacle "CALIPERS_CUDA was set to ${CALIPERS_CUDA}")
elseif(NOT cuda_obstacle)
  set(CALIPERS_CUDA ON CACHE BOOL "Build the kernels for NVIDIA GPUs")
elseif(listing)
  message(WARNING "Calipers will not use this machine's GPU: ${cuda_obstacle}")
else()
  message(STATUS "Calipers is built without CUDA: ${cuda_obstacle}")
endif()

if(CALIPERS_CUDA)
  set(cuda_obstacle "")
  find_package(CUDAToolkit ${oldest_toolkit} REQUIRED)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "8.0 or later; a bare number adds PTX")
  # This is the newest that nvcc has. So src/core and src/math, which the kernels include, are C++20.
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
endif()
