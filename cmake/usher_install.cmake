# Install rules, the package config behind find_package(usher), and CPack.
include(CMakePackageConfigHelpers)

set(usher_config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/usher")
install(DIRECTORY device/usher include/usher TYPE INCLUDE)
install(TARGETS usher EXPORT usher-targets)
install(EXPORT usher-targets NAMESPACE usher:: DESTINATION "${usher_config_dir}")
if(USHER_WITH_MPI)
  install(TARGETS usher_mpi EXPORT usher-mpi-targets)
  install(EXPORT usher-mpi-targets NAMESPACE usher:: DESTINATION "${usher_config_dir}")
endif()
if(TARGET usher-doctor)
  set_target_properties(usher-doctor PROPERTIES INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS usher-doctor)
endif()

configure_package_config_file(cmake/usher-config.cmake.in usher-config.cmake
  INSTALL_DESTINATION "${usher_config_dir}")
# A program written against one release works with every later one.
write_basic_package_version_file(usher-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/usher-config.cmake" "${PROJECT_BINARY_DIR}/usher-config-version.cmake"
  DESTINATION "${usher_config_dir}")

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_PACKAGE_CONTACT "usher maintainers")
  set(CPACK_DEBIAN_PACKAGE_NAME libusher-dev)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS libboost-thread-dev)
  include(CPack)
endif()
