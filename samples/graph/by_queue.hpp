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

/// A task brings along where its edges are, which spares it a trip to memory. One from another
/// party cannot, and has none: the owner has yet to compare that way with its own.
template <class Distance>
struct visit {
  u32 vertex;
  u32 begin;
  u32 end;
  Distance distance;
};

/// The element that a single `bit` stands for. An index would move the array out of registers.
template <class T>
USHER_HOST_DEVICE T chosen(const T (&four)[4], u32 bit) {
  const T low = bit == 1 ? four[0] : four[1];
  const T high = bit == 4 ? four[2] : four[3];
  return bit < 4 ? low : high;
}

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
    double exact_reach = reach_per_round;
    auto reach = clamped<Distance>(exact_reach);
    const auto run = [&](const task& t, usher::worker<task>& worker) {
      if (mine.owns(t.vertex)) return follow(t, worker, reach, me);
      worker.push_to(index_of_party[mine.owner(t.vertex)], t);  // `push_next` let it be stolen
    };
    usher::work_queue_ref<task>{queue}.drain_rounds(all, meeting, run, [&] {
      // It grows faster in the end, or one huge weight could take millions of rounds.
      exact_reach += reach_per_round + exact_reach / 64;
      reach = clamped<Distance>(exact_reach);
      return true;
    });
  }

  USHER_HOST_DEVICE void follow(const task& t, usher::worker<task>& worker, Distance reach,
                                u32 me) const {
    stretch edges{t.vertex, t.begin, t.end};
    if (t.begin == t.end) {
      edges = mine.edges_of(t.vertex);
      if (!mine.lower(t.vertex, t.distance)) return;
    }
    // The usual task needs this only once it has its edges, so it waits for both at once.
    const Distance least = mine.best.at(t.vertex).load();
    const bool has_many = edges.end - edges.begin > 4;
    if (t.distance > reach || has_many) {
      if (least != t.distance) return;
      if (t.distance > reach)
        return worker.push_next({t.vertex, edges.begin, edges.end, t.distance});
      while (edges.end - edges.begin > stretch_edges) {
        const u32 middle = edges.begin + (edges.end - edges.begin) / 2;
        worker.push_local({t.vertex, middle, edges.end, t.distance});
        edges.end = middle;
      }
    }
    for (u32 edge = edges.begin; edge < edges.end; edge += 4) {
      four_ways<Distance> ways = mine.ways_along(edge, edges.end, 1, t.distance);
      for (bool& is_open : ways.is_open) is_open = is_open && least == t.distance;
      if (has_many) mine.sift(ways);
      pass_on(ways, worker, me);
    }
  }

  /// Makes a task of each way that is the shortest so far.
  USHER_HOST_DEVICE void pass_on(four_ways<Distance>& ways, usher::worker<task>& worker,
                                 u32 me) const {
    u32 begins[4];
    u32 ends[4];
    for (u32 k = 0; k < 4; ++k) {
      const stretch edges = mine.edges_if_own(ways.to[k]);
      begins[k] = edges.begin;
      ends[k] = edges.end;
    }
    mine.lower(ways);
    u32 left = 0;
    for (u32 k = 0; k < 4; ++k) left |= (ways.is_open[k] ? 1U : 0U) << k;
    for (; left != 0; left &= left - 1) {
      const u32 bit = left & (0 - left);
      const u32 vertex = chosen(ways.to, bit);
      const bool is_own = mine.owns(vertex);
      const u32 begin = chosen(begins, bit);
      worker.push_to(is_own ? me : index_of_party[mine.owner(vertex)],
                     {vertex, begin, is_own ? chosen(ends, bit) : begin, chosen(ways.length, bit)});
    }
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
      queue_.push_to(one.who.index(), {source, 0, 0, 0});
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
