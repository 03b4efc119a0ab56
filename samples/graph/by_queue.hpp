// The search without phases. A task is a way to a vertex, and runs on that vertex's owner. Ways are
// followed as they are found, so a vertex may be visited again, but nobody waits for a level to
// end.
#pragma once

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
  usher::local_buffer_ref<u32> index_of_party;

  USHER_HOST_DEVICE void operator()(const usher::team& /*all*/) const {
    const u32 me = index_of_party[mine.owner(mine.first)];
    queue.drain([&](const task& t, usher::worker<task>& worker) {
      u32 begin = mine.start(t.vertex);
      u32 end = mine.start(t.vertex + 1);
      const bool is_best = t.stretches == task::unchecked
                               ? mine.lower(t.vertex, t.distance)
                               : mine.best.at(t.vertex).load() == t.distance;
      if (!is_best) return;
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
    });
  }
};

template <class Distance>
class by_queue {
 public:
  by_queue(usher::arbiter& arbiter, const pieces<Distance>& cut, const network<Distance>& whole)
      : cut_{cut},
        queue_{arbiter, "graph.queue", {.capacity = (u64{1} << 24) + 4 * whole.targets.size()}},
        indices_{arbiter, cut.parties().count} {}

  /// Allocates and clears, which need not be timed.
  void prepare(u32 source) {
    const sample::parties& all = cut_.parties();
    cut_.clear();
    if (!kernels_.empty()) queue_.reset();
    kernels_.clear();
    for (const sample::party& one : all.mine) {
      indices_.copy_from(one.who, all.indices);
      kernels_.push_back({cut_.of(one), queue_.ref(one.who), indices_.ref(one.who)});
      if (one.number != source / cut_.per_party()) continue;
      queue_.push_to(one.who.index(), {source, visit<Distance>::unchecked, 0});
      queue_.close();
    }
  }

  void launch() const {
    // Blocks this large have their registers capped, which makes room for more threads.
    for (std::size_t i = 0; i < kernels_.size(); ++i)
      cut_.parties().mine[i].who.launch_team(kernels_[i], {.threads_per_block = 768});
  }

 private:
  const pieces<Distance>& cut_;
  usher::work_queue<visit<Distance>> queue_;
  usher::local_buffer<u32> indices_;
  std::vector<free_search<Distance>> kernels_;
};

}  // namespace graph
