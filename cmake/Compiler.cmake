# Chooses the language, and refuses a compiler that is too old.

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

set(oldest_GNU 16)
set(oldest_Clang 22)
# nvcc refuses the newest GCC, so the machines that build for a GPU have an older one.
if(CALIPERS_CUDA)
  set(oldest_GNU 13)
endif()

set(oldest ${oldest_${CMAKE_CXX_COMPILER_ID}})
if(oldest AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS oldest)
  message(FATAL_ERROR "Calipers needs GCC ${oldest_GNU} or Clang ${oldest_Clang}, and "
                      "${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. Name another in CXX.")
endif()
