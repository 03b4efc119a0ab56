// A queue whose tasks live for several rounds.
#pragma once

#include "primitives/step_kernels.hpp"
#include "support/rig.hpp"

namespace test {

constexpr u64 tree_size(u32 depth) { return (u64{2} << depth) - 1; }

/// A queue of creatures, and the count of each round's tasks.
struct colony {
  colony(rig& on, u64 rounds)
      : where{on},
        queue{on.arbiter},
        meeting{on.arbiter, on.participants.size()},
        runs{on.arbiter, rounds} {}

  [[nodiscard]] step_queue on(const usher::participant& p, u64 steps = 0,
                              usher::duration budget = no_hurry, u32 send_to = ~0U) const {
    return {queue.ref(p), meeting.ref(p), runs.ref(p), steps, budget, send_to};
  }

  void run(u64 steps = 0, usher::duration budget = no_hurry, u32 send_to = ~0U) const {
    for (const usher::participant& p : where.participants)
      launch_team(p, on(p, steps, budget, send_to));
    where.arbiter.wait();
  }

  rig& where;
  usher::work_queue<creature> queue;
  usher::barrier meeting;
  usher::atomic_array<u64> runs;
};

}  // namespace test
