find_package(GTest QUIET)
if(NOT GTest_FOUND)
  include(FetchContent)
  FetchContent_Declare(googletest GIT_REPOSITORY https://github.com/google/googletest.git
                       GIT_TAG v1.15.2)
  set(INSTALL_GTEST OFF)
  FetchContent_MakeAvailable(googletest)
endif()

add_executable(calipers_tests c_api_test.cc distance_backward_test.cc distance_test.cc
                              elementwise_test.cc metrics_test.cc neighbours_test.cc)
target_compile_options(calipers_tests PRIVATE -Wall -Wextra)
target_link_libraries(calipers_tests PRIVATE calipers GTest::gtest_main)
add_test(NAME calipers_tests COMMAND calipers_tests --gtest_brief=1)
