find_package(Catch2 REQUIRED)

# Optimizing the tests' host code takes far longer than running it. The library and all device code
# stay optimized. nvcc's own -O is for host code too, and would override the level given here.
if(NOT MSVC)
  foreach(type RELEASE RELWITHDEBINFO MINSIZEREL)
    string(REGEX REPLACE "(^| )-O[0-9]" "" CMAKE_CUDA_FLAGS_${type} "${CMAKE_CUDA_FLAGS_${type}}")
  endforeach()
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-O0)
endif()

usher_add_library(usher_test_main SOURCES support/main.cpp LIBRARIES Catch2::Catch2)
target_include_directories(usher_test_main PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
if(USHER_SANITIZE MATCHES address)
  target_compile_options(usher_test_main PRIVATE -fno-sanitize=all)  # it is all Catch2's code
endif()

if(USHER_UNITY)
  usher_add_library(usher_test_headers SOURCES support/precompiled.cpp LIBRARIES Catch2::Catch2)
  target_precompile_headers(usher_test_headers PRIVATE support/precompiled.hpp)
  set(usher_precompiled usher_test_headers)
endif()

# usher_add_test(NAME SOURCES ... LIBRARIES ...): a Catch2 executable that ctest runs.
function(usher_add_test target)
  usher_add_program(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE usher_test_main)
  add_test(NAME ${target} COMMAND ${target})
  set_tests_properties(${target} PROPERTIES TIMEOUT 600)
endfunction()

# usher_add_gpu_run(NAME COMMAND ...): a test that has the GPU to itself, or exits with 77.
function(usher_add_gpu_run name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES
    LABELS gpu RESOURCE_LOCK gpu SKIP_RETURN_CODE 77 TIMEOUT 300)
endfunction()

# usher_add_skipped_test(NAME REASON PROPERTY VALUE ...): reports what this build cannot test.
function(usher_add_skipped_test name reason)
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" -E echo "skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped ${ARGN})
endfunction()

add_subdirectory(driver)
add_subdirectory(primitives)
add_subdirectory(processes)
# The rest use POSIX calls or a shell.
if(WIN32)
  add_test(NAME doctor_on_this_machine COMMAND usher-doctor)
  set_tests_properties(doctor_on_this_machine PROPERTIES RESOURCE_LOCK gpu TIMEOUT 300)
  return()
endif()
add_subdirectory(doctor)
add_subdirectory(faults)
add_subdirectory(gpu)
add_subdirectory(lanes)
add_subdirectory(layers)
add_subdirectory(windows)
add_subdirectory(services)
set_source_files_properties(services/trace_test.cpp DIRECTORY services
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_subdirectory(samples)
add_subdirectory(docs)
add_subdirectory(compatibility)
if(USHER_QUICK_TESTS)
  foreach(name build_checks models benchmark_runs)
    usher_add_skipped_test(${name} "USHER_QUICK_TESTS is on")
  endforeach()
  return()
endif()
add_subdirectory(build)
add_subdirectory(models)
if(TARGET usher-bench)
  add_subdirectory(benchmarks)
endif()
