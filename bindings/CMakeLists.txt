# What a wheel adds to the library: the NumPy module, and the sources of the PyTorch adapter, which
# is compiled on first use for a torch that the wheel has no adapter for.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
                                             ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS
                    python/array.cc python/distance.cc python/elementwise.cc python/exit.cc
                    python/module.cc python/reduction.cc python/search.cc)
target_link_libraries(_native PRIVATE calipers)
target_include_directories(_native PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(_native PRIVATE -Wall -Wextra)
set_target_properties(_native PROPERTIES INSTALL_RPATH ${own_folder}/lib)

install(TARGETS _native LIBRARY DESTINATION calipers)
install(DIRECTORY torch/ DESTINATION calipers/adapter)
install(FILES ${PROJECT_SOURCE_DIR}/src/core/system.h DESTINATION calipers/adapter/core)

# pip hides what a build prints, so the package itself says why it lacks the GPU kernels.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/cuda-obstacle.txt "${cuda_obstacle}")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cuda-obstacle.txt DESTINATION calipers)
