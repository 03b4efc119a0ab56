// The tests' way to their kernels. Catch2 stays out of nvcc's units, where it is slow to compile.
#pragma once

#include <usher/usher.hpp>

#include "gpu/jobs.hpp"
#include "uts/search.hpp"

namespace gpu_test {

// Kernels of the kind that a user writes, for cudaLaunchKernel. Each takes its job.
const void* ticket_kernel();
const void* tally_kernel();
const void* meet_kernel();

/// Takes a `trap_job`.
const void* trap_kernel();

struct trap_job {
  usher::mutex_ref lock;
  usher::atomic_ref<u32> holding;
  usher::atomic_ref<u32> go;
};

/// A kernel without arguments that no earlier call returned, so the driver has yet to load it.
const void* unloaded_kernel();

// `participant::launch` and `launch_team`, as nvcc compiles them.
void launch(const usher::participant& who, std::size_t count, const ticket_job& job);
void launch_team(const usher::participant& who, const meet_job& job);
void launch_team(const usher::participant& who, const uts::walk& job);

}  // namespace gpu_test
