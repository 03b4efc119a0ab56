// The search by tasks. A task is a way to a vertex, and runs on that vertex's owner. Ways are
// followed as they are found, so a vertex may be visited again, but nobody waits for a level to
// end.
//
// The further that runs ahead, the more of it is in vain. So a way that is longer than the round's
// reach waits for a later round, and each round reaches some hundred edges further than the last.
#pragma once

#include <limits>

#include "graph/pieces.hpp"

namespace graph {

template <class Distance>
struct visit {
  /// For `stretches`: the owner has not yet compared this way with its own.
  static constexpr u32 unchecked = 0;

  u32 vertex;
  u32 stretches;  // a node of the binary tree that halves the vertex's edges; the root is 1
  Distance distance;
};

template <class Distance>
struct free_search {
  using task = visit<Distance>;

  piece<Distance> mine;
  usher::work_queue_ref<task> queue;
  usher::barrier_ref meeting;
  usher::local_buffer_ref<u32> index_of_party;
  double reach_per_round;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    const u32 me = index_of_party[mine.owner(mine.first)];
    double reach = reach_per_round;
    const auto run = [&](const task& t, usher::worker<task>& worker) {
      if (mine.owns(t.vertex)) return follow(t, worker, reach, me);
      worker.push_to(index_of_party[mine.owner(t.vertex)], t);  // `push_next` let it be stolen
    };
    usher::work_queue_ref<task>{queue}.drain_rounds(all, meeting, run, [&] {
      reach += reach_per_round + reach / 64;  // or one huge weight could take millions of rounds
      return true;
    });
  }

  USHER_HOST_DEVICE void follow(const task& t, usher::worker<task>& worker, double reach,
                                u32 me) const {
    u32 begin = mine.start(t.vertex);
    u32 end = mine.start(t.vertex + 1);
    const bool is_best = t.stretches == task::unchecked
                             ? mine.lower(t.vertex, t.distance)
                             : mine.best.at(t.vertex).load() == t.distance;
    if (!is_best) return;
    if (t.distance > reach) return worker.push_next({t.vertex, 1, t.distance});
    // Walk down to this task's node, and then on to a leaf, leaving the right halves to others.
    u32 node = 1;
    u32 below = 0;
    while (t.stretches >> below > 1) ++below;
    for (; below != 0; --below) {
      node = t.stretches >> (below - 1);
      (node % 2 == 0 ? end : begin) = begin + (end - begin) / 2;
    }
    for (; end - begin > stretch_edges; end = begin + (end - begin) / 2, node *= 2)
      worker.push_local({t.vertex, 2 * node + 1, t.distance});
    const auto pass_on = [&](u32 vertex, Distance distance) {
      const bool is_own = mine.owns(vertex);
      worker.push_to(is_own ? me : index_of_party[mine.owner(vertex)],
                     {vertex, is_own ? 1 : task::unchecked, distance});
    };
    mine.relax(begin, end, 1, t.distance,
               [&](const four_ways<Distance>& ways) { ways.for_each_shortest(pass_on); });
  }
};

template <class Distance>
class by_queue {
 public:
  by_queue(usher::arbiter& arbiter, const pieces<Distance>& cut, const network<Distance>& whole)
      : cut_{cut},
        queue_{arbiter, "graph.queue", {.capacity = (u64{1} << 24) + 4 * whole.targets.size()}},
        meeting_{arbiter, cut.parties().count, "graph.meeting"},
        indices_{arbiter, cut.parties().count},
        reach_per_round_{reach_per_round(whole)} {}

  /// Allocates and clears, which need not be timed.
  void prepare(u32 source) {
    const sample::parties& all = cut_.parties();
    cut_.clear();
    if (!kernels_.empty()) queue_.reset();
    kernels_.clear();
    for (const sample::party& one : all.mine) {
      indices_.copy_from(one.who, all.indices);
      kernels_.push_back({cut_.of(one), queue_.ref(one.who), meeting_.ref(one.who),
                          indices_.ref(one.who), reach_per_round_});
      if (one.number != source / cut_.per_party()) continue;
      queue_.push_to(one.who.index(), {source, visit<Distance>::unchecked, 0});
      queue_.close();
    }
  }

  void launch() const {
    // The most threads that a multiprocessor has registers for. With more they would spill.
    for (std::size_t i = 0; i < kernels_.size(); ++i)
      cut_.parties().mine[i].who.launch_team(kernels_[i], {.threads_per_block = 384});
  }

 private:
  /// Never zero. Hops mostly arrive in order anyway.
  static double reach_per_round(const network<Distance>& whole) {
    if (whole.weights.empty()) return std::numeric_limits<double>::infinity();
    return std::max(160 * whole.mean_weight(), std::numeric_limits<double>::min());
  }

  const pieces<Distance>& cut_;
  usher::work_queue<visit<Distance>> queue_;
  usher::barrier meeting_;
  usher::local_buffer<u32> indices_;
  double reach_per_round_;
  std::vector<free_search<Distance>> kernels_;
};

}  // namespace graph
