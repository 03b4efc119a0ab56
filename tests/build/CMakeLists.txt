# Tests of what compilers and linkers make of usher. Each file is a unit of its own, and stays
# unoptimized: inlining would hide the symbols that the mixed programs are about.
set(USHER_UNITY OFF)
unset(usher_precompiled)
include_directories(..)

function(usher_add_run target)
  usher_add_program(${target} ${ARGN})
  add_test(NAME ${target} COMMAND ${target})
  set_tests_properties(${target} PROPERTIES RESOURCE_LOCK gpu TIMEOUT 600)
endfunction()

configure_file(first_program.cu first_program.cpp COPYONLY)
usher_add_run(first_program_cxx SOURCES "${CMAKE_CURRENT_BINARY_DIR}/first_program.cpp")

add_test(NAME wrong_types COMMAND "${CMAKE_COMMAND}"
  "-DCOMPILER=${CMAKE_CXX_COMPILER}" "-DROOT=${PROJECT_SOURCE_DIR}"
  "-DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/wrong_types.cpp"
  -P "${CMAKE_CURRENT_SOURCE_DIR}/check_messages.cmake")
set_tests_properties(wrong_types PROPERTIES LABELS no_sanitizer)

# usher_expect_one_error(NAME TEXT COMPILER ARG ...): see check_one_error.sh.
function(usher_expect_one_error name text)
  add_test(NAME ${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_one_error.sh" "${text}" ${ARGN}
    "-I${PROJECT_SOURCE_DIR}/device" "-I${PROJECT_SOURCE_DIR}/include")
  set_tests_properties(${name} PROPERTIES LABELS no_sanitizer)
endfunction()
set(first_program "${CMAKE_CURRENT_SOURCE_DIR}/first_program.cu")
usher_expect_one_error(cxx17_is_refused "compile with -std=c++20"
  "${CMAKE_CXX_COMPILER}" -std=c++17 -fsyntax-only -x c++ "${first_program}")

set(macros "${CMAKE_CURRENT_SOURCE_DIR}/macros.cu" -std=c++20
  "-I${PROJECT_SOURCE_DIR}/device" "-I${PROJECT_SOURCE_DIR}/include")
add_test(NAME after_macros_cxx COMMAND "${CMAKE_CXX_COMPILER}" -fsyntax-only -x c++ ${macros})
set_tests_properties(after_macros_cxx PROPERTIES LABELS no_sanitizer)

add_test(NAME configures_without_catch2 COMMAND "${CMAKE_COMMAND}"
  -S "${PROJECT_SOURCE_DIR}" -B without_catch2 -G "${CMAKE_GENERATOR}"
  "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" "-DBoost_DIR=${Boost_DIR}"
  "-Dnlohmann_json_DIR=${nlohmann_json_DIR}"
  "-DUSHER_CONCURRENTQUEUE_DIR=${USHER_CONCURRENTQUEUE_DIR}" "-DCMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}"
  -DUSHER_CUDA=OFF -DUSHER_MPI=OFF -DBUILD_TESTING=OFF -DCMAKE_DISABLE_FIND_PACKAGE_Catch2=ON)
set_tests_properties(configures_without_catch2 PROPERTIES LABELS no_sanitizer)

if(NOT USHER_WITH_CUDA)
  foreach(name first_program_nvcc cuda17_is_refused clang_cuda_is_refused mixed_compilers lambdas
      after_macros_nvcc relocatable ptx_has_no_system_atomics ptx_has_its_fences nvrtc_compiles)
    usher_add_skipped_test(${name} "there is no CUDA toolkit")
  endforeach()
  return()
endif()

usher_add_run(first_program_nvcc SOURCES first_program.cu)
# With -ptx, nvcc would not parse the host's templates, such as `launch`.
add_test(NAME after_macros_nvcc COMMAND "${CMAKE_CUDA_COMPILER}" -arch=compute_75 -c ${macros})

usher_add_program(relocatable SOURCES relocatable.cu)
# Only the link of machine code finds a callee that takes too many registers.
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "-virtual$" "" OUTPUT_VARIABLE with_machine_code)
set_target_properties(relocatable PROPERTIES
  CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES "${with_machine_code}")
usher_add_gpu_run(relocatable relocatable)

# A user's target that names a standard still gets C++20. If it does not, the build fails.
foreach(standard 17 20)
  add_library(cuda_standard_${standard} OBJECT standard.cu)
  target_link_libraries(cuda_standard_${standard} PRIVATE usher::usher)
  set_target_properties(cuda_standard_${standard} PROPERTIES
    CUDA_STANDARD ${standard} CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES 75-virtual)
endforeach()

usher_expect_one_error(cuda17_is_refused "leave CMAKE_CUDA_STANDARD unset"
  "${CMAKE_CUDA_COMPILER}" -std=c++17 -arch=compute_75 -ptx "${first_program}")

add_test(NAME module_calls_stay_local
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_module_calls.sh" "${CMAKE_CUDA_COMPILER}")
set_tests_properties(module_calls_stay_local PROPERTIES LABELS no_sanitizer)

find_program(USHER_CLANG NAMES clang++ clang++-22)
if(USHER_CLANG)
  # Few versions of clang can read a given toolkit's headers, so this stands in for them.
  usher_expect_one_error(clang_cuda_is_refused "set CMAKE_CUDA_COMPILER to nvcc"
    "${USHER_CLANG}" -std=c++20 -E -x cuda --cuda-host-only -nocudainc -nocudalib -D__CUDACC__
    "${PROJECT_SOURCE_DIR}/device/usher/device.cuh")
else()
  usher_add_skipped_test(clang_cuda_is_refused "there is no clang")
endif()

add_library(mixed_nvcc OBJECT)
usher_fill_target(mixed_nvcc PRIVATE SOURCES mixed_first.cu mixed_second.cu)
add_library(mixed_cxx OBJECT)
usher_fill_target(mixed_cxx PRIVATE SOURCES mixed_test.cpp LIBRARIES usher_test_main)
usher_add_run(mixed_nvcc_first
  SOURCES $<TARGET_OBJECTS:mixed_nvcc> $<TARGET_OBJECTS:mixed_cxx>
  LIBRARIES usher_test_main CUDA::cudart_static)
usher_add_run(mixed_cxx_first
  SOURCES $<TARGET_OBJECTS:mixed_cxx> $<TARGET_OBJECTS:mixed_nvcc>
  LIBRARIES usher_test_main CUDA::cudart_static)

usher_add_program(lambdas_test SOURCES lambdas.cu lambdas_test.cpp
  LIBRARIES usher_test_main usher_test_rig)
add_test(NAME lambdas COMMAND lambdas_test [anywhere])
set_tests_properties(lambdas PROPERTIES TIMEOUT 600)
usher_add_gpu_run(lambdas_on_gpu lambdas_test [gpu])

function(usher_add_ptx name source)
  add_library(${name} OBJECT)
  usher_fill_target(${name} PRIVATE SOURCES ${source})
  set_target_properties(${name} PROPERTIES CUDA_PTX_COMPILATION ON CUDA_ARCHITECTURES 75-virtual)
endfunction()

function(usher_add_ptx_check name source)
  usher_add_ptx(${name} ${source})
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" "-DPTX=$<TARGET_OBJECTS:${name}>"
    -P "${CMAKE_CURRENT_SOURCE_DIR}/check_ptx.cmake")
endfunction()
usher_add_ptx_check(ptx_has_no_system_atomics everything.cu)
usher_add_ptx_check(ptx_check_finds_planted_atomic planted_system_atomic.cu)
set_tests_properties(ptx_check_finds_planted_atomic PROPERTIES
  PASS_REGULAR_EXPRESSION "system-scope read-modify-write")

# CPU participants need no fences, so only the PTX shows that one is missing.
usher_add_ptx(ordering_ptx ordering.cu)
target_compile_options(ordering_ptx PRIVATE -lineinfo)
set(check_ordering -f "${CMAKE_CURRENT_SOURCE_DIR}/check_ordering.awk" $<TARGET_OBJECTS:ordering_ptx>)
add_test(NAME ptx_has_its_fences COMMAND awk ${check_ordering})
add_test(NAME ptx_check_covers_each_fence
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_each_fence.sh" $<TARGET_OBJECTS:ordering_ptx>)
add_test(NAME ptx_check_finds_missing_fences COMMAND awk -v planted=1 ${check_ordering})
set_tests_properties(ptx_check_finds_missing_fences PROPERTIES
  PASS_REGULAR_EXPRESSION "\n4 of 4 rules are broken")

# Machine code for every architecture that the build has. It is slow, so it is built by name only.
add_library(everything_kernel OBJECT EXCLUDE_FROM_ALL)
usher_fill_target(everything_kernel PRIVATE SOURCES everything.cu)
target_compile_options(everything_kernel PRIVATE --threads=0)
set_target_properties(everything_kernel PROPERTIES OPTIMIZE_DEPENDENCIES ON)

if(NOT TARGET CUDA::nvrtc)
  usher_add_skipped_test(nvrtc_compiles "the toolkit has no NVRTC")
  return()
endif()
usher_add_program(nvrtc_test SOURCES nvrtc_test.cpp LIBRARIES usher_test_main CUDA::nvrtc)
# CUDA 13 keeps libcu++ in a folder of its own.
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE folders)
list(APPEND folders
  ${CUDAToolkit_INCLUDE_DIRS} "${PROJECT_SOURCE_DIR}/device" "${PROJECT_SOURCE_DIR}/tests")
list(JOIN folders : folders)
target_compile_definitions(nvrtc_test PRIVATE "USHER_NVRTC_INCLUDES=\"${folders}\"")
add_test(NAME nvrtc_compiles COMMAND nvrtc_test [anywhere])
set_tests_properties(nvrtc_compiles PROPERTIES TIMEOUT 600)
usher_add_gpu_run(nvrtc_counts nvrtc_test [gpu])
