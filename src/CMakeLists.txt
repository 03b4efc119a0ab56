# Every source in these folders is part of the library, so a new service needs no line here.
file(GLOB sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS
  engine/*.cpp owners/*.cpp runtime/*.cpp services/*.cpp transport/*.cpp)
add_library(usher ${sources}
  backends/backend.cpp
  backends/cpu_backend.cpp
  backends/kernel_registry.cpp
  backends/ticket_bells.cpp
  support/thread.cpp)
add_library(usher::usher ALIAS usher)

if(WIN32)
  target_sources(usher PRIVATE
    support/os_threads_windows.cpp support/os_windows.cpp support/os_windows_shared.cpp)
  target_link_libraries(usher PRIVATE advapi32 synchronization)
else()
  target_sources(usher PRIVATE
    support/os_linux.cpp support/os_linux_numa.cpp support/os_threads_linux.cpp)
endif()

# The CUDA back end loads the driver at run time, so it needs only the toolkit's headers.
if(USHER_CUDA_HEADERS)
  target_sources(usher PRIVATE
    backends/cuda_arrays.cpp backends/cuda_backend.cpp backends/cuda_contexts.cpp backends/cuda_driver.cpp
    backends/cuda_functions.cpp backends/cuda_launch_error.cpp backends/cuda_partitions.cpp backends/cuda_watcher.cpp)
  target_include_directories(usher SYSTEM PRIVATE ${USHER_CUDA_HEADERS})
else()
  target_sources(usher PRIVATE backends/gpu_none.cpp)
endif()

if(USHER_C_INTERFACE)
  target_sources(usher PRIVATE c/arbiters.cpp c/calls.cpp c/handles.cpp c/launches.cpp c/objects.cpp
    c/queues.cpp)
endif()

target_compile_features(usher PUBLIC cxx_std_20)
target_include_directories(usher PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/device>"
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
# Header-only, and named by folder so that the installed package does not depend on them.
target_include_directories(usher SYSTEM PRIVATE "${USHER_CONCURRENTQUEUE_DIR}"
  "$<TARGET_PROPERTY:nlohmann_json::nlohmann_json,INTERFACE_INCLUDE_DIRECTORIES>")
target_link_libraries(usher PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
if(USHER_STD_THREAD)
  target_compile_definitions(usher PRIVATE USHER_STD_THREAD)
  target_include_directories(usher SYSTEM PRIVATE
    "$<TARGET_PROPERTY:Boost::headers,INTERFACE_INCLUDE_DIRECTORIES>")
else()
  target_link_libraries(usher PRIVATE Boost::thread)
endif()
# A flag rather than cuda_std_20, which CMake before 3.25.2 does not know for nvcc. Those versions
# also pass nothing for a CUDA_STANDARD of 20, so only a later standard does without the flag.
set(has_standard "$<IN_LIST:$<TARGET_PROPERTY:CUDA_STANDARD>,23$<SEMICOLON>26>")
target_compile_options(usher INTERFACE
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<NOT:${has_standard}>>:-std=c++20>")

# MSVC's standard preprocessor, which the macros with variable arguments are written for.
if(MSVC)
  target_compile_options(usher PUBLIC
    "$<$<COMPILE_LANGUAGE:CXX>:/Zc:preprocessor;/utf-8>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=/Zc:preprocessor,/utf-8>")
endif()

function(usher_finish_library target)
  usher_set_options(${target})
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON WINDOWS_EXPORT_ALL_SYMBOLS ON)
  # A wheel cannot hold links, and would have a copy for each name.
  if(NOT SKBUILD)
    set_target_properties(${target} PROPERTIES
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION})
  endif()
endfunction()
usher_finish_library(usher)

# Most of a file's compile time goes to headers, so the library is compiled as a few units.
set_target_properties(usher PROPERTIES UNITY_BUILD ${USHER_UNITY} UNITY_BUILD_MODE GROUP)
get_target_property(sources usher SOURCES)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  string(REGEX REPLACE "^(engine|services|transport)$" arbiter unit ${folder})
  string(REGEX REPLACE "^(backends|owners|runtime)$" process unit ${unit})
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
endforeach()

if(USHER_WITH_MPI)
  add_library(usher_mpi mpi/connect.cpp mpi/mpi_network.cpp)
  add_library(usher::mpi ALIAS usher_mpi)
  target_link_libraries(usher_mpi PUBLIC usher::usher MPI::MPI_CXX)
  set_target_properties(usher_mpi PROPERTIES EXPORT_NAME mpi INSTALL_RPATH "$ORIGIN")
  usher_finish_library(usher_mpi)
endif()
