# Defines the option CALIPERS_CUDA. It is on by default where there is a GPU and a toolkit that
# suits it. Beside a GPU that goes unused, the build says why.

set(oldest_toolkit 12.6)
set(oldest_card 8.0)

# Sets `obstacle` if this machine's toolkit cannot build for its cards, and else `architectures`.
function(probe_cuda cards)
  list(SORT cards COMPARE NATURAL)
  list(GET cards -1 newest)
  find_package(CUDAToolkit ${oldest_toolkit} QUIET)
  if(newest VERSION_LESS oldest_card)
    set(obstacle "its compute capability is ${newest}, and ${oldest_card} is the least")
  elseif(NOT CUDAToolkit_FOUND)
    set(obstacle "no CUDA toolkit of version ${oldest_toolkit} or later was found")
  else()
    list(FILTER cards EXCLUDE REGEX "^[0-7]\\.")
    list(TRANSFORM cards REPLACE "\\." "" OUTPUT_VARIABLE architectures)
    list(REMOVE_DUPLICATES architectures)
    list(GET architectures -1 newest)
    # This fails if nvcc does not know the card, or does not accept its host compiler.
    execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -arch=sm_${newest} -x cu -E /dev/null
                    OUTPUT_QUIET ERROR_VARIABLE complaint RESULT_VARIABLE failed)
    if(failed)
      set(obstacle "nvcc says: ${complaint}")
    endif()
  endif()
  return(PROPAGATE obstacle architectures)
endfunction()

execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                OUTPUT_VARIABLE listing ERROR_QUIET)
string(REGEX MATCHALL "[0-9]+\\.[0-9]\n" cards "${listing}")
list(TRANSFORM cards STRIP)

set(usable OFF)
set(architectures 80-real 90)
if(cards)
  probe_cuda("${cards}")
  if(NOT obstacle)
    set(usable ON)
  elseif(NOT DEFINED CALIPERS_CUDA)
    message(WARNING "Calipers will not use this machine's GPU: ${obstacle}")
  endif()
endif()
option(CALIPERS_CUDA "Build the kernels for NVIDIA GPUs" ${usable})

if(CALIPERS_CUDA)
  find_package(CUDAToolkit ${oldest_toolkit} REQUIRED)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "8.0 or later; a bare number adds PTX")
  # This is the newest that nvcc has. So src/core and src/math, which the kernels include, are C++20.
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
endif()
