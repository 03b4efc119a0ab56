cmake_minimum_required(VERSION 3.22)
include(cmake/usher_version.cmake)
project(usher VERSION ${usher_version} LANGUAGES CXX
  DESCRIPTION "Atomics, locks and work stealing across GPUs that share no atomics")

set(USHER_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set(USHER_CUDA_HEADERS "" CACHE PATH "Without nvcc, a folder with cuda.h for the back end")
set(USHER_MPI AUTO CACHE STRING "Build usher::mpi: AUTO, ON or OFF")
set(USHER_SANITIZE "" CACHE STRING "Sanitizers for a CPU-only build, such as thread")
option(USHER_BUILD_PROGRAMS "Build the samples, the doctor and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(USHER_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(USHER_QUICK_TESTS "Build samples and tests for CPU threads only, and fewer checks" OFF)
option(USHER_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(USHER_LOCAL_ARCHITECTURES "Compile programs for this machine's GPUs only" OFF)
option(USHER_WERROR "Treat warnings in usher's own code as errors" OFF)
option(USHER_C_INTERFACE "Put the functions of <usher/usher.h> into the library" OFF)
option(USHER_STD_THREAD "Use std::thread, where no build of Boost.Thread suits" OFF)
option(USHER_UNITY "Compile the library, and each program, as a few large units" ON)

if(PROJECT_IS_TOP_LEVEL)
  # CMake's usual switch, which packagers pass.
  if(DEFINED BUILD_TESTING AND NOT BUILD_TESTING)
    set(USHER_BUILD_TESTS OFF)
  endif()
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

include(GNUInstallDirs)
include(cmake/usher_dependencies.cmake)
include(cmake/usher_targets.cmake)

add_subdirectory(src)

if(USHER_BUILD_PROGRAMS OR USHER_BUILD_TESTS)
  add_subdirectory(src/doctor)
  # nvcc takes three times as long as the C++ compiler, for code that only a GPU can run.
  if(USHER_QUICK_TESTS)
    set(USHER_WITH_CUDA OFF)
  endif()
  add_subdirectory(samples)
  # Under a sanitizer its figures would mean nothing. Its baselines use Linux's calls.
  if(NOT USHER_SANITIZE AND NOT WIN32 AND NOT USHER_QUICK_TESTS)
    add_subdirectory(benchmarks)
  endif()
endif()

if(USHER_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(USHER_INSTALL)
  include(cmake/usher_install.cmake)
endif()
