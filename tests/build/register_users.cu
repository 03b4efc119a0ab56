// The kernels of queues that check_registers.sh counts: that of the `uts` sample, and two that use
// `push_to` and `push_next`.
#include <usher/usher.hpp>

#include "uts/search.hpp"

template __global__ void usher::detail::team_kernel<uts::walk>(uts::walk, usher::detail::port);

// A send from inside a task has the deepest chain of calls.
__global__ void scatter(usher::work_queue_ref<std::uint64_t> queue,
                        usher::local_buffer_ref<unsigned> table, unsigned parties) {
  queue.drain([&](std::uint64_t task, usher::worker<std::uint64_t>& worker) {
    if (task % 2 != 0) {
      table.at(task >> 32).fetch_add(1);
      return;
    }
    for (unsigned i = 0; i < 256; ++i) {
      const unsigned dice = (static_cast<unsigned>(task) + i) * 0x9e37'79b1U;
      worker.push_to(__umulhi(dice, parties), std::uint64_t{dice % 1024} << 32 | 1);
    }
  });
}

// `drain_rounds` holds the most of its own across those calls.
struct carry_tasks {
  usher::work_queue_ref<unsigned> queue;
  usher::barrier_ref meeting;
  std::uint64_t* total;

  __device__ void operator()(const usher::team& all) {
    std::uint64_t sum = 0;
    unsigned step = 0;
    const auto run = [&](unsigned task, usher::worker<unsigned>& worker) {
      sum += task;
      worker.push_next(task);
    };
    queue.drain_rounds(all, meeting, run, [&] { return ++step != 1000; });
    *total = sum;
  }
};

template __global__ void usher::detail::team_kernel<carry_tasks>(carry_tasks, usher::detail::port);
