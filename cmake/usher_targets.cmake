# How usher's own targets are declared. Nothing here changes a global flag.

function(usher_set_options target)
  if(MSVC)
    # Unity files have more sections than an object file takes by default.
    set(flags /W3 /bigobj /Zc:__cplusplus)
    set(strict /permissive-)
    set(as_errors /WX)
    target_compile_definitions(${target} PRIVATE _CRT_SECURE_NO_WARNINGS NOMINMAX)
  else()
    set(flags -Wall -Wextra -Wshadow -Wconversion)
    set(strict -Wpedantic)
    set(as_errors -Werror)
  endif()
  # GCC 12 sees an overlap that is not there in "literal" + std::string.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12(\\.|$)")
    list(APPEND flags -Wno-restrict)
  endif()
  # GCC collects its garbage so often that it takes about 7% longer, to save a fifth of its memory.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    list(APPEND flags --param=ggc-min-heapsize=524288)
  endif()
  if(MINGW)
    list(APPEND flags -Wa,-mbig-obj)
  endif()
  list(JOIN flags "," host_flags)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${flags};${strict}>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${host_flags};--extended-lambda>")
  if(USHER_WERROR)
    target_compile_options(${target} PRIVATE
      $<$<COMPILE_LANGUAGE:CXX>:${as_errors}> $<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>)
  endif()
  if(USHER_SANITIZE)
    target_compile_options(${target} PRIVATE
      -fsanitize=${USHER_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
    target_link_options(${target} PRIVATE -fsanitize=${USHER_SANITIZE})
  endif()
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endfunction()

# usher_optimize_sources(LEVEL FILE ...): another level for these files' host code, such as -O0 for
# what only parses flags. Each becomes a unit of its own. For a .cu file it works only in tests/,
# where nvcc has no level of its own to put last.
function(usher_optimize_sources level)
  if(MSVC)
    return()
  endif()
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS
    $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>${level})
  set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endfunction()

# Replaces the .cu files in a list by one that includes them all. CMake does this only from 3.31 on.
function(usher_unite_cuda_sources target list_name)
  set(kernels ${${list_name}})
  list(FILTER kernels INCLUDE REGEX "\\.cu$")
  list(LENGTH kernels count)
  if(count LESS 2)
    return()
  endif()
  list(TRANSFORM kernels REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0\"\n")
  list(JOIN kernels "" text)
  set(unit "${CMAKE_CURRENT_BINARY_DIR}/unity_${target}.cu")
  file(CONFIGURE OUTPUT "${unit}" CONTENT "${text}")
  list(FILTER ${list_name} EXCLUDE REGEX "\\.cu$")
  set(${list_name} "${unit}" ${${list_name}} PARENT_SCOPE)
endfunction()

# Most of a file's compile time goes to headers, so a target's C++ files are one unit, and its CUDA
# files another. Without the toolkit, a .cu file is compiled as C++ and runs on CPU participants. If
# `usher_precompiled` names a target, C++ files start from its precompiled header.
function(usher_fill_target target visibility)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;LIBRARIES")
  if(USHER_UNITY AND USHER_WITH_CUDA)
    usher_unite_cuda_sources(${target} arg_SOURCES)
  endif()
  target_sources(${target} PRIVATE ${arg_SOURCES})
  target_link_libraries(${target} ${visibility} usher::usher ${arg_LIBRARIES})
  usher_set_options(${target})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${USHER_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  if(usher_precompiled AND (arg_SOURCES MATCHES "\\.cpp" OR NOT USHER_WITH_CUDA))
    target_precompile_headers(${target} REUSE_FROM ${usher_precompiled})
  endif()
  if(NOT USHER_WITH_CUDA)
    list(FILTER arg_SOURCES INCLUDE REGEX "\\.cu$")
    set_source_files_properties(${arg_SOURCES} PROPERTIES LANGUAGE CXX)
  endif()
endfunction()

# usher_add_library(NAME SOURCES ... LIBRARIES ...): code that usher's programs or tests share.
function(usher_add_library target)
  add_library(${target} STATIC)
  usher_fill_target(${target} PUBLIC ${ARGN})
endfunction()

# usher_add_program(NAME SOURCES ... LIBRARIES ...): an executable in bin/.
function(usher_add_program target)
  add_executable(${target})
  usher_fill_target(${target} PRIVATE ${ARGN})
endfunction()
