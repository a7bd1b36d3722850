# cmake -S . -B build -Dcalipers_DIR="$(python -m calipers --cmake-dir)"
# cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 4.4)
project(calipers_c_example LANGUAGES C)

find_package(calipers 0.1 REQUIRED)

add_executable(distances distances.c)
set_target_properties(distances PROPERTIES C_STANDARD 99 C_STANDARD_REQUIRED ON C_EXTENSIONS OFF)
target_link_libraries(distances PRIVATE calipers::calipers)

enable_testing()
add_test(NAME distances COMMAND distances)
