// A queue of a tree's nodes, with a count of the visits to each.
#pragma once

#include <numeric>

#include "primitives/queue_kernels.hpp"
#include "support/checks.hpp"

namespace test {

using drain_by_thread = drain_tree<usher::task_scope::thread>;

struct tree_run {
  tree_run(rig& where, const tree& wanted, const usher::work_queue_options& options = {})
      : place{where},
        queue{where.arbiter, "queue", options},
        visits{where.arbiter, wanted.size},
        endings{where.arbiter, static_cast<u64>(errc::unsupported) + 1},
        gate{where.arbiter},
        shape{wanted} {}

  [[nodiscard]] tree_refs refs(const usher::participant& p) const {
    return {queue.ref(p), visits.ref(p), endings.ref(p), gate.ref(p), shape, p.index()};
  }

  /// Pushes the root and closes the queue.
  void plant() const {
    if (shape.homes == 0) {
      queue.push({0});
    } else {
      queue.push_to(0, {0});
    }
    queue.close();
  }

  /// The nodes from `first` to before `end`.
  static std::vector<node> nodes(u32 first, u32 end) {
    std::vector<node> all(end - first);
    for (node& one : all) one.id = first++;
    return all;
  }

  template <class Kernel, class... More>
  void launch_everywhere(More... more) const {
    for (const usher::participant& p : place.participants) launch_team(p, Kernel{refs(p), more...});
  }

  [[nodiscard]] errc drain_on_host() const {
    return queue.drain([this](node task, const usher::worker<node>& worker) {
      run_node(*this, task.id, worker, 1, true);
    });
  }

  /// How many nodes have not had exactly this many visits.
  [[nodiscard]] std::ptrdiff_t nodes_not_visited(u64 times = 1) const {
    return count_other_than(visits.to_vector(), times * one_visit);
  }

  [[nodiscard]] u64 left_with(errc ending) const {
    return endings[static_cast<u64>(ending)].load();
  }

  [[nodiscard]] u64 threads() const {
    u64 total = 0;
    for (const usher::participant& p : place.participants) total += team_size(p);
    return total;
  }

  /// A column of the queue's statistics, summed.
  [[nodiscard]] u64 total(u64 usher::participant_stats::* column) const {
    u64 sum = 0;
    for (const usher::participant_stats& row : queue.stats().participants) sum += row.*column;
    return sum;
  }

  rig& place;
  usher::work_queue<node> queue;
  usher::atomic_array<u32> visits;
  usher::atomic_array<u64> endings;
  usher::atomic<u32> gate;
  tree shape;
  u32 me = no_node;  // host threads are no participant
};

}  // namespace test
