# The CUDA back end against a stand-in for the driver, with no GPU. See stand_in.hpp.
if(NOT USHER_CUDA_HEADERS)
  usher_add_skipped_test(driver_test "there is no CUDA toolkit")
  return()
endif()

# It has the real driver's soname, so once it is in a process, usher finds it by that name.
add_library(stand_in_driver SHARED stand_in_devices.cpp stand_in_memory.cpp stand_in_streams.cpp)
usher_set_options(stand_in_driver)
target_compile_features(stand_in_driver PUBLIC cxx_std_20)
target_include_directories(stand_in_driver PRIVATE
  .. "${PROJECT_SOURCE_DIR}/device" "${PROJECT_SOURCE_DIR}/include")
target_include_directories(stand_in_driver SYSTEM PUBLIC ${USHER_CUDA_HEADERS})
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
  UNITY_BUILD ${USHER_UNITY} UNITY_BUILD_BATCH_SIZE 0)

if(WIN32)
  # Windows looks for a DLL beside the program, and only this test may find the stand-in.
  usher_add_test(driver_test
    SOURCES cards_test.cpp launches_test.cpp partitions_test.cpp streams_test.cpp threads_test.cpp
    LIBRARIES stand_in_driver)
  set_target_properties(stand_in_driver PROPERTIES
    OUTPUT_NAME nvcuda PREFIX "" WINDOWS_EXPORT_ALL_SYMBOLS ON)
  set_target_properties(stand_in_driver driver_test PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  set_tests_properties(driver_test PROPERTIES
    ENVIRONMENT_MODIFICATION "PATH=path_list_append:${PROJECT_BINARY_DIR}/bin")
  return()
endif()

add_library(driver_test_plugin MODULE plugin.cpp)
usher_set_options(driver_test_plugin)
target_compile_features(driver_test_plugin PRIVATE cxx_std_20)
target_include_directories(driver_test_plugin PRIVATE
  "${PROJECT_SOURCE_DIR}/device" "${PROJECT_SOURCE_DIR}/include")

usher_add_test(driver_test
  SOURCES cards_test.cpp launches_test.cpp numa_test.cpp partitions_test.cpp plugins_test.cpp
          rig_test.cpp streams_test.cpp threads_test.cpp ../support/rig.cpp
  LIBRARIES stand_in_driver ${CMAKE_DL_LIBS})
add_dependencies(driver_test driver_test_plugin)
target_compile_definitions(driver_test PRIVATE
  "USHER_TEST_PLUGIN=\"$<TARGET_FILE:driver_test_plugin>\"")
set_target_properties(driver_test PROPERTIES ENABLE_EXPORTS ON)
# An RPATH, unlike a RUNPATH, comes before a real driver in LD_LIBRARY_PATH.
target_link_options(driver_test PRIVATE LINKER:--disable-new-dtags)

add_test(NAME driver_first_use COMMAND driver_test [first])
set_tests_properties(driver_first_use PROPERTIES TIMEOUT 60)
