# What a wheel adds to the library: the NumPy module, and the sources of the PyTorch adapter, which
# is compiled on first use against the user's own torch.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS python/array.cc
                    python/distance.cc python/elementwise.cc python/exit.cc python/module.cc
                    python/reduction.cc python/search.cc)
target_link_libraries(_native PRIVATE calipers)
target_compile_options(_native PRIVATE -Wall -Wextra)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")

install(TARGETS _native LIBRARY DESTINATION calipers)
install(DIRECTORY torch/ DESTINATION calipers/adapter)
