# These kernels race on CPU participants, so the compiler gets its chance to reorder what it may.
usher_optimize_sources(-O1 soak_kernel.cu)
if(USHER_SANITIZE)
  usher_optimize_sources(-O1 sync_kernels.cu)
else()
  usher_optimize_sources(-O2 sync_kernels.cu)
endif()

usher_add_library(usher_test_rig
  SOURCES ../support/acts.cu ../support/rig.cpp ../support/stage.cpp)
target_include_directories(usher_test_rig PUBLIC "${PROJECT_SOURCE_DIR}/tests")

usher_add_library(usher_test_kernels
  SOURCES atomic_kernels.cu mail_kernels.cu queue_kernels.cu step_kernels.cu
  LIBRARIES usher_test_rig)
set_target_properties(usher_test_kernels PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
if(NOT MSVC)
  target_compile_options(usher_test_kernels PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-O1)
endif()

# usher_add_portable_test(NAME SOURCES ...): runs on CPU participants, and again with a GPU.
function(usher_add_portable_test target)
  usher_add_test(${target} ${ARGN} LIBRARIES usher_test_kernels)
  add_test(NAME ${target}_on_gpu COMMAND ${target})
  set_tests_properties(${target}_on_gpu PROPERTIES
    ENVIRONMENT USHER_TEST_ON=gpu LABELS gpu SKIP_RETURN_CODE 77 RESOURCE_LOCK gpu TIMEOUT 600)
endfunction()

usher_add_portable_test(atomic_test
  SOURCES atomic_test.cpp bulk_test.cpp crowd_test.cpp history_test.cpp linearizability.cpp
          reduce_test.cpp tally_test.cpp)
usher_add_portable_test(sync_test
  SOURCES barrier_test.cpp gate_test.cpp litmus_test.cpp mutex_test.cpp range_test.cpp
          semaphore_test.cpp sync_kernels.cu wrap_test.cpp)
usher_add_portable_test(queue_test
  SOURCES balance_test.cpp consumer_test.cpp queue_test.cpp)
usher_add_portable_test(mail_test
  SOURCES directed_test.cpp local_buffer_test.cpp mailbox_test.cpp)
usher_add_portable_test(step_test
  SOURCES drain_rounds_test.cpp going_on_test.cpp rounds_test.cpp tiles_test.cpp)

# It reads its memory from /proc.
if(WIN32)
  return()
endif()
usher_add_program(usher-soak SOURCES soak.cpp soak_kernel.cu LIBRARIES usher_sample_common)
target_include_directories(usher-soak PRIVATE "${PROJECT_SOURCE_DIR}/tests")
add_test(NAME soak COMMAND usher-soak --seconds 3 --gpus none --cpus 3 --threads 2)
set_tests_properties(soak PROPERTIES TIMEOUT 300)
