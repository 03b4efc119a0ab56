// The search in phases. Each party follows the edges of its frontier, and then tells the owners of
// the other vertices that it has reached, once for each vertex. It ends when nobody has news.
#pragma once

#include "graph/pieces.hpp"

namespace graph {

template <class Distance>
struct news {
  u32 vertex;
  Distance distance;
};

/// Some edges of a vertex on the frontier.
struct alignas(16) stretch {
  u32 vertex;
  u32 begin;
  u32 end;
};

template <class Distance>
struct phased_search {
  /// Each count has a cache line. The frontier has three: one is read, one grows, one is cleared.
  static constexpr u64 count_spacing = 32;
  static constexpr u64 count_words = 5 * count_spacing;

  piece<Distance> mine;
  usher::mailbox_ref<news<Distance>> mail;
  usher::local_buffer_ref<stretch> frontiers;  // for even rounds, and then for odd ones
  usher::local_buffer_ref<u32> outgoing;       // others' vertices that this phase has reached
  usher::local_buffer_ref<u32> listed;  // the round or phase for which each vertex was last listed
  usher::local_buffer_ref<u32> counts;
  u32 source;
  u32 lane_bits;     // log2 of the threads that share a stretch
  u32 local_rounds;  // the most in each phase

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    if (all.rank() == 0 && mine.owns(source) && mine.lower(source, 0)) add_to_frontier(source, 1);
    all.sync();
    u32 round = 1;
    for (u32 phase = 1;; ++phase) {
      const u32 first_round = round;
      for (; round - first_round != local_rounds && frontier_count(round).load() != 0; ++round) {
        expand(all, round, phase);
        all.sync();
      }
      if (round - first_round != local_rounds) all.sync();  // all have seen the empty frontier
      const u64 sent = mail.deliver(
          all, [&](auto& out) { tell_owners(all, out, round, phase); },
          [&](const news<Distance>& heard) {
            if (mine.lower(heard.vertex, heard.distance)) add_to_frontier(heard.vertex, round);
          });
      if (sent == 0) return;
    }
  }

  [[nodiscard]] USHER_HOST_DEVICE usher::local_atomic_ref<u32> frontier_count(u32 round) const {
    return counts.at(round % 3 * count_spacing);
  }
  [[nodiscard]] USHER_HOST_DEVICE usher::local_atomic_ref<u32> outgoing_count(u32 phase) const {
    return counts.at((3 + phase % 2) * count_spacing);
  }
  [[nodiscard]] USHER_HOST_DEVICE stretch& frontier(u32 round, u64 index) const {
    return frontiers[round % 2 * (frontiers.size() / 2) + index];
  }

  /// Without weights or local rounds, no vertex is reached twice in a round.
  [[nodiscard]] USHER_HOST_DEVICE bool is_unlisted(u32 vertex, u32 list) const {
    return (mine.weights.size() == 0 && local_rounds == 1) ||
           listed.at(vertex).exchange(list) != list;
  }

  USHER_HOST_DEVICE void add_to_frontier(u32 vertex, u32 round) const {
    u32 begin = mine.start(vertex);
    const u32 end = mine.start(vertex + 1);
    if (!is_unlisted(vertex, round) || begin == end) return;
    const u32 count = (end - begin - 1) / stretch_edges + 1;
    // One thread lists all of a hub's stretches, so only the last has its index checked.
    stretch* const last = &frontier(round, frontier_count(round).fetch_add(count) + count - 1);
    for (stretch* place = last - (count - 1); place != last; ++place, begin += stretch_edges)
      *place = {vertex, begin, begin + stretch_edges};
    *last = {vertex, begin, end};
  }

  USHER_HOST_DEVICE void expand(const usher::team& all, u32 round, u32 phase) const {
    const u64 work = u64{frontier_count(round).load()} << lane_bits;
    const u32 lanes = 1U << lane_bits;
    if (all.rank() == 0) frontier_count(round + 2).store(0);
    for (u64 i = all.rank(); i < work; i += all.size()) {
      const stretch part = frontier(round, i >> lane_bits);
      mine.relax(part.begin + static_cast<u32>(i % lanes), part.end, lanes,
                 mine.best.at(part.vertex).load(), [&](u32 vertex, Distance /*distance*/) {
                   if (mine.owns(vertex)) {
                     add_to_frontier(vertex, round + 1);
                   } else if (is_unlisted(vertex, phase)) {
                     outgoing[outgoing_count(phase).fetch_add(1)] = vertex;
                   }
                 });
    }
  }

  template <class Out>
  USHER_HOST_DEVICE void tell_owners(const usher::team& all, Out& out, u32 round, u32 phase) const {
    const u32 count = outgoing_count(phase).load();
    if (all.rank() == 0) outgoing_count(phase + 1).store(0);
    // A party with work left sends itself one message more, which keeps the search going.
    const u64 messages = u64{count} + (frontier_count(round).load() != 0 ? 1 : 0);
    for (u64 i = all.rank(); i < messages; i += all.size()) {
      const u32 vertex = i < count ? outgoing[i] : mine.first;
      out.send(mine.owner(vertex), {vertex, mine.best.at(vertex).load()});
    }
  }
};

template <class Distance>
class by_mailbox {
 public:
  by_mailbox(usher::arbiter& arbiter, const pieces<Distance>& cut, const network<Distance>& whole)
      : cut_{cut},
        mail_{arbiter, cut.parties().count, "graph.mail"},
        frontiers_{arbiter, 2 * (cut.per_party() + cut.edges_per_party() / stretch_edges)},
        outgoing_{arbiter, cut.vertices()},
        listed_{arbiter, cut.vertices()},
        counts_{arbiter, phased_search<Distance>::count_words},
        lane_bits_{whole.targets.size() > u64{8} * cut.vertices() ? 3U : 0U},
        local_rounds_{is_cut_cleanly(whole) ? 32U : 1U} {}

  /// Allocates and clears, which need not be timed.
  void prepare(u32 source) {
    cut_.clear();
    kernels_.clear();
    for (const sample::party& one : cut_.parties().mine) {
      listed_.fill(one.who, 0);
      counts_.fill(one.who, 0);
      kernels_.push_back({cut_.of(one), mail_.ref(one.who, one.number), frontiers_.ref(one.who),
                          outgoing_.ref(one.who), listed_.ref(one.who), counts_.ref(one.who),
                          source, one.who.is_gpu() ? lane_bits_ : 0, local_rounds_});
    }
  }

  void launch() const {
    // The search waits for memory, so it gains from more threads with fewer registers each.
    for (std::size_t i = 0; i < kernels_.size(); ++i)
      cut_.parties().mine[i].who.launch_team(kernels_[i], {.threads_per_block = 1024});
  }

 private:
  /// With few edges between the pieces, as in a grid, a party can go on for a while without news.
  [[nodiscard]] bool is_cut_cleanly(const network<Distance>& whole) const {
    u64 crossing = 0;
    for (u32 party = 0; party < cut_.parties().count; ++party) {
      const u32 first = cut_.first_of(party);
      crossing += static_cast<u64>(
          std::count_if(whole.targets.begin() + whole.starts[first],
                        whole.targets.begin() + whole.starts[cut_.first_of(party + 1)],
                        [&](u32 to) { return to - first >= cut_.per_party(); }));
    }
    return crossing <= whole.targets.size() / 32;
  }

  const pieces<Distance>& cut_;
  usher::mailbox<news<Distance>> mail_;
  usher::local_buffer<stretch> frontiers_;
  usher::local_buffer<u32> outgoing_;
  usher::local_buffer<u32> listed_;
  usher::local_buffer<u32> counts_;
  u32 lane_bits_;
  u32 local_rounds_;
  std::vector<phased_search<Distance>> kernels_;
};

}  // namespace graph
