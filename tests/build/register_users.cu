// The kernels of queues that check_registers.sh counts: that of the `uts` sample, and one that uses
// `push_to`.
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
