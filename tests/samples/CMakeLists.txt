# These run the samples' executables, which they find beside their own.
usher_add_library(usher_sample_runner SOURCES program.cpp
  LIBRARIES usher_test_main nlohmann_json::nlohmann_json)
add_dependencies(usher_sample_runner tickets uts photons heat bank branch_and_bound graph cube)

usher_add_program(samples_test SOURCES checkpoint_test.cpp cpu_test.cpp owners_test.cpp
  LIBRARIES usher_sample_runner)
target_compile_definitions(samples_test PRIVATE
  USHER_CHECKPOINTS="${CMAKE_CURRENT_SOURCE_DIR}/checkpoints")
add_test(NAME samples_test COMMAND samples_test "~[large]~[.]")
add_test(NAME samples_large COMMAND samples_test "[large]")
add_test(NAME samples_killed COMMAND samples_test "[kills]")
set_tests_properties(samples_test samples_large samples_killed PROPERTIES TIMEOUT 600)
set_tests_properties(samples_killed PROPERTIES COST 1) # the longest test starts first
# The published sizes take minutes under a sanitizer.
set_tests_properties(samples_large samples_killed PROPERTIES LABELS no_sanitizer)

if(USHER_WITH_MPI AND MPIEXEC_EXECUTABLE)
  target_compile_definitions(samples_test PRIVATE USHER_MPIEXEC="${MPIEXEC_EXECUTABLE}")
  add_test(NAME samples_mpi_test COMMAND samples_test "[mpi]")
  # Open MPI has to be told that root, and more ranks than cores, are meant.
  set(mpi_settings
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe)
  set_tests_properties(samples_mpi_test PROPERTIES TIMEOUT 600 ENVIRONMENT "${mpi_settings}")
else()
  usher_add_skipped_test(samples_mpi_test "this build has no MPI")
endif()

usher_add_program(samples_gpu_test SOURCES gpu_test.cpp LIBRARIES usher_sample_runner)
usher_add_gpu_run(samples_gpu_test samples_gpu_test)

usher_add_test(exchange_test SOURCES exchange_test.cu)
usher_add_gpu_run(exchange_gpu_test exchange_test)
set_tests_properties(exchange_gpu_test PROPERTIES ENVIRONMENT USHER_TEST_ON=gpu)
