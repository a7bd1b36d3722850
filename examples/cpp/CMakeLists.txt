# cmake -S . -B build -Dcalipers_DIR="$(python -m calipers --cmake-dir)"
# cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 4.4)
project(calipers_cpp_example LANGUAGES CXX)

find_package(calipers 0.1 REQUIRED)

add_executable(neighbours neighbours.cc)
target_compile_features(neighbours PRIVATE cxx_std_17)
target_link_libraries(neighbours PRIVATE calipers::calipers)

enable_testing()
add_test(NAME neighbours COMMAND neighbours)
