# Tests that need a real GPU. Each exits with 77 where there is none: ctest -L gpu.
if(NOT USHER_WITH_CUDA)
  usher_add_skipped_test(gpu_test "nvcc does not compile the tests" LABELS gpu)
  return()
endif()

usher_add_library(gpu_test_debug_kernels SOURCES divergent.cu)
target_include_directories(gpu_test_debug_kernels PRIVATE ..)
target_compile_options(gpu_test_debug_kernels PRIVATE -G)

usher_add_program(gpu_test
  SOURCES divergent.cu grids_test.cpp guest_test.cpp kernels.cu participants_test.cpp
          stragglers.cu trouble_test.cpp
  LIBRARIES gpu_test_debug_kernels usher_test_main)
target_include_directories(gpu_test PRIVATE "${PROJECT_SOURCE_DIR}/samples")
target_include_directories(gpu_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})

usher_add_gpu_run(gpu_test gpu_test)
usher_add_gpu_run(gpu_trap gpu_test [trap])
usher_add_gpu_run(gpu_launch_blocking gpu_test [serialized])
usher_add_gpu_run(gpu_one_connection gpu_test [serialized])
usher_add_gpu_run(gpu_compute_sanitizer
  "${CMAKE_CURRENT_SOURCE_DIR}/under_sanitizer.sh" $<TARGET_FILE:gpu_test>)
set_tests_properties(gpu_launch_blocking PROPERTIES ENVIRONMENT CUDA_LAUNCH_BLOCKING=1)
set_tests_properties(gpu_one_connection PROPERTIES ENVIRONMENT CUDA_DEVICE_MAX_CONNECTIONS=1)

# The soak's kernel has every primitive, in divergent branches.
set(with_machine_code ${CMAKE_CUDA_ARCHITECTURES})
list(FILTER with_machine_code EXCLUDE REGEX "-virtual$")
if(with_machine_code)
  add_test(NAME group_masks COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_masks.sh" $<TARGET_FILE:usher-soak>)
  set_tests_properties(group_masks PROPERTIES SKIP_RETURN_CODE 77)
else()
  usher_add_skipped_test(group_masks "this build has PTX only; .ci/run cuda checks machine code")
endif()
