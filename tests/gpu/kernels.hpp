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

/// Takes a `range_job`, and sets the element of each index that it visits.
const void* range_kernel();

struct range_job {
  usher::work_range_ref range;
  usher::buffer_ref<u32> visited;
};

/// Takes a `trap_job`.
const void* trap_kernel();

struct trap_job {
  usher::mutex_ref lock;
  usher::atomic_ref<u32> holding;
  usher::atomic_ref<u32> go;
};

/// Takes a `mixed_lock_job`. Thread `i` of a block takes the lock alone `i / 64` times, and then
/// the block takes it together. Each holder adds one to the count.
const void* mixed_lock_kernel();

struct mixed_lock_job {
  usher::mutex_ref lock;
  usher::buffer_ref<u32> count;
};

/// Takes a `hold_job`. Each task has a warp, counts itself as `started`, and waits for `go`. The
/// first `absent` warps of a block leave at once.
const void* hold_kernel();

struct hold_job {
  usher::work_queue_ref<int> queue;
  usher::atomic_ref<u32> started;
  usher::atomic_ref<u32> go;
  unsigned absent;
};

/// Counts the elements that are not `expected`, from the last one down.
struct compare_job {
  const unsigned char* bytes;
  std::size_t size;
  unsigned char expected;
  usher::atomic_ref<u32> misses;

  USHER_HOST_DEVICE void operator()(std::size_t i) const {
    if (bytes[size - 1 - i] != expected) misses.fetch_add(1);
  }
};

/// Needs over 100 registers, so that no block of 1,024 threads has enough. Each thread adds one.
struct heavy_job {
  int steps;
  usher::atomic_ref<u32> done;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const;
};

/// Runs a `heavy_job` on a whole block for each task.
struct heavy_block_job {
  usher::work_queue_ref<int> queue;
  usher::atomic_ref<u32> done;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const;
};

/// `participant::watch`, in a file that shares the CUDA runtime's last error.
void watch(const usher::participant& who, CUstream_st* stream);

/// A kernel without arguments that no earlier call returned, so the driver has yet to load it.
const void* unloaded_kernel();

// `participant::launch` and `launch_team`, as nvcc compiles them.
void launch(const usher::participant& who, std::size_t count, const ticket_job& job);
void launch(const usher::participant& who, std::size_t count, const compare_job& job);
void launch_team(const usher::participant& who, const heavy_job& job, usher::team_shape shape);
void launch_team(const usher::participant& who, const heavy_block_job& job,
                 usher::team_shape shape);
void launch_team(const usher::participant& who, const meet_job& job, usher::team_shape shape = {});
void launch_team(const usher::participant& who, const uts::walk& job);

}  // namespace gpu_test
