# Defines the option CALIPERS_CUDA, which is on by default where there is a GPU and a toolkit.

if(EXISTS /dev/nvidiactl)
  find_package(CUDAToolkit 13 QUIET)
endif()
option(CALIPERS_CUDA "Build the kernels for NVIDIA GPUs" ${CUDAToolkit_FOUND})

if(CALIPERS_CUDA)
  find_package(CUDAToolkit 13 REQUIRED)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 CACHE STRING "8.0 or later; a bare number adds PTX")
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
endif()
