// What the threads of the GPU tests do. CPU participants can run each job as well.
#pragma once

#include <cstdint>

#include <usher/device.cuh>

namespace gpu_test {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

/// Marks the ticket that it draws. If N draws mark N places, the tickets are a permutation.
struct ticket_job {
  usher::atomic_ref<u64> next;
  usher::buffer_ref<u32> drawn;
  u32 mark = 1;

  USHER_HOST_DEVICE void operator()(u64 /*index*/) const { drawn[next.fetch_add(1)] = mark; }
};

/// Uses each way to the arbiter: a combined call, a scattered one, and a lock.
struct tally_job {
  static constexpr u64 bin_count = 8;

  ticket_job ticket;
  usher::atomic_array_ref<u64> bins;
  usher::buffer_ref<u32> drawn_from_bins;
  usher::mutex_ref lock;
  usher::buffer_ref<u64> sections;
  u64 lock_every;

  USHER_HOST_DEVICE void operator()(u64 index) const {
    ticket(index);
    const u64 bin = index % bin_count;
    drawn_from_bins[bins[bin].fetch_add(1) * bin_count + bin] = 1;
    if (index % lock_every != 0) return;
    const usher::lock_guard guard{lock};
    ++sections[0];
  }
};

/// A task is a height. It grows a tree in which odd and even heights push in different ways.
struct tree_job {
  usher::work_queue_ref<u32> queue;
  usher::atomic_ref<u64> started;
  usher::atomic_ref<u64> nodes;

  USHER_HOST_DEVICE void operator()(u64 /*index*/) const {
    started.fetch_add(1);
    u64 mine = 0;
    queue.drain([&](u32 height, usher::worker<u32>& worker) {
      ++mine;
      if (height % 2 == 1) {
        worker.push(height - 1);
        worker.push(height - 1);
      } else if (height != 0) {
        worker.push_n(2, [height](int /*child*/) { return height - 1; });
      }
    });
    if (mine != 0) nodes.fetch_add(mine);
  }
};

/// Counts the threads of all teams at a barrier.
struct meet_job {
  usher::barrier_ref meeting;
  usher::atomic_ref<u64> came;
  usher::atomic_ref<u64> wrong;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    came.fetch_add(1);
    const u64 counted = meeting.arrive_and_reduce(all, u64{1}, usher::reduction::sum);
    if (counted != came.load()) wrong.fetch_add(1);
  }
};

}  // namespace gpu_test
