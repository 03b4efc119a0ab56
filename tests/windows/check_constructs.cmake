# cmake -DROOT=CHECKOUT -P check_constructs.cmake
# Fails on what MinGW accepts and MSVC does not, in the code that a Windows user builds. Such a
# construct must stand under an #if or #elif that requires __GNUC__ or __CUDA_ARCH__. It also
# fails on the lock that MinGW gets wrong.
cmake_minimum_required(VERSION 3.22)

set(edge "(^|[^A-Za-z0-9_])")
set(refused
  "__attribute__|gnu::|__int128|__typeof|__restrict__|pragma GCC"
  "__builtin_([ac-z]|b[^i])"  # MSVC has __builtin_bit_cast
  "${edge}asm( volatile)? *\\("
  "${edge}(long|ssize_t|[0-9]+U?L)([^A-Za-z0-9_]|$)"  # a long has 32 bits there
  "include <(unistd|pthread|dlfcn|fcntl|sched|sys/[a-z]+)\\.h>")
# <windows.h> makes macros of these, and a user may include it before usher's headers.
set(refused_in_headers "${edge}(min|max)\\(|${edge}(near|far|small|interface)([^A-Za-z0-9_]|$)")

file(GLOB_RECURSE files RELATIVE "${ROOT}"
  "${ROOT}/device/*" "${ROOT}/include/*" "${ROOT}/src/*" "${ROOT}/samples/*")
list(FILTER files INCLUDE REGEX "\\.(cpp|cu|cuh|h|hpp)$")
list(FILTER files EXCLUDE REGEX "_linux|_posix|^src/mpi/")
if(NOT files)
  message(FATAL_ERROR "${ROOT} has no files to check")
endif()

foreach(file IN LISTS files)
  file(READ "${ROOT}/${file}" text)
  # Comments and strings go, and so do the characters that mean something in a CMake list.
  string(REGEX REPLACE "\"[^\"\n]*\"|//[^\n]*|long long|[][;\\]" " " text "${text}")
  string(REPLACE "\n" ";" lines "${text}")
  set(patterns ${refused})
  if(file MATCHES "^(device|include)/")
    list(APPEND patterns "${refused_in_headers}")
  endif()
  if(text MATCHES "std::shared_(timed_)?mutex" AND NOT file STREQUAL "src/support/gate.hpp")
    message(SEND_ERROR "not for MinGW: ${file}: ${CMAKE_MATCH_0}; use support/gate.hpp")
  endif()
  set(guards "")
  foreach(line IN LISTS lines)
    if(line MATCHES "^#(elif|else|endif)")
      list(POP_BACK guards)
    endif()
    if(line MATCHES "^#(if|elif|else)")
      if(line MATCHES "[^!]defined\\((__GNUC__|__CUDA_ARCH__)\\)" AND NOT line MATCHES "\\|\\|")
        list(APPEND guards guarded)
      else()
        list(APPEND guards open)
      endif()
    elseif(NOT "guarded" IN_LIST guards)
      foreach(pattern IN LISTS patterns)
        if(line MATCHES "${pattern}")
          message(SEND_ERROR "not for MSVC: ${file}: ${line}")
        endif()
      endforeach()
    endif()
  endforeach()
endforeach()
