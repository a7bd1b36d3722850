find_package(GTest QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest.git
                       GIT_TAG v1.18.0)
  set(INSTALL_GTEST OFF)
  FetchContent_MakeAvailable(googletest)
endif()

add_executable(calipers_tests c_api_test.cc cpu_routes_test.cc cpu_tree_test.cc
                              distance_backward_test.cc distance_test.cc elementwise_test.cc
                              interrupts_test.cc metrics_test.cc neighbours_test.cc progress_test.cc
                              reductions_test.cc screens_test.cc search_api_test.cc tiny_batches_test.cc
                              zero_gradient_test.cc)
set_target_properties(calipers_tests PROPERTIES UNITY_BUILD ON)
add_executable(calipers_stress stress_test.cc)
if(CALIPERS_SANITIZE STREQUAL "thread")
  target_compile_definitions(calipers_stress PRIVATE CALIPERS_THREAD_SANITIZER)
endif()

foreach(program calipers_tests calipers_stress)
  target_compile_options(${program} PRIVATE -Wall -Wextra -Wno-psabi)
  target_link_libraries(${program} PRIVATE calipers GTest::gtest_main)
  add_test(NAME ${program} COMMAND ${program} --gtest_brief=1)
endforeach()

if(CALIPERS_FUZZ)
  add_executable(calipers_fuzzer ../fuzz/c_api_fuzzer.cc)
  # Its own loops are not worth counting, and its assertions must stay.
  target_compile_options(calipers_fuzzer PRIVATE -Wall -Wextra -UNDEBUG
                                                 -fno-sanitize-coverage=inline-8bit-counters,pc-table)
  target_link_options(calipers_fuzzer PRIVATE -fsanitize=fuzzer)
  target_link_libraries(calipers_fuzzer PRIVATE calipers)
endif()
