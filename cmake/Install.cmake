# Installs the library, its headers, a CMake package and a pkg-config file. All can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(SKBUILD)
  set(CMAKE_INSTALL_LIBDIR calipers/lib)
  set(CMAKE_INSTALL_INCLUDEDIR calipers/include)
  set(name_link NAMELINK_SKIP)
  install_link_name(${CMAKE_INSTALL_LIBDIR})
else()
  set_target_properties(calipers PROPERTIES VERSION ${PROJECT_VERSION})
endif()

install(TARGETS calipers EXPORT calipers LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} ${name_link}
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/calipers)
install(EXPORT calipers NAMESPACE calipers:: FILE calipersConfig.cmake DESTINATION ${package})
write_basic_package_version_file(calipersConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/calipersConfigVersion.cmake DESTINATION ${package})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_LIBDIR}
           OUTPUT_VARIABLE headers_from_library)
configure_file(cmake/calipers.pc.in calipers.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/calipers.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
