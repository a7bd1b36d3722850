# Cuda.cmake builds this in a CMake of its own, where a failure does not end the real build.

cmake_minimum_required(VERSION 4.4)
project(cuda_probe LANGUAGES CXX CUDA)

find_package(CUDAToolkit REQUIRED)
add_executable(probe probe.cu)
target_compile_features(probe PRIVATE cuda_std_20)
target_link_libraries(probe PRIVATE CUDA::cudart_static)
