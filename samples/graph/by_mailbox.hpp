// The search in phases. Each party follows the edges of its frontier, and then tells the owners of
// the other vertices that it has reached, once for each vertex.
//
// The first ways to be found are mostly long ones, which shorter ways soon replace. So a way is
// only noted until it is within a reach. That grows with each of the first few phases, which look
// through all vertices for those that it has come to, and then it has no limit. From then on the
// search ends when nobody has news.
#pragma once

#include <vector>

#include "graph/frontier.hpp"

namespace graph {

template <class Distance>
struct news {
  u32 vertex;
  Distance distance;
};

template <class Distance>
struct phased_search {
  /// Each count has a cache line. Each list has three: one is read, one grows, one is cleared.
  static constexpr u64 count_spacing = 32;
  static constexpr u64 count_words = 6 * count_spacing;

  piece<Distance> mine;
  usher::mailbox_ref<news<Distance>> mail;
  usher::local_buffer_ref<stretch> frontiers;  // for even rounds, and then for odd ones
  usher::local_buffer_ref<u32> outgoing;       // others' vertices
  usher::local_buffer_ref<u32> listed;  // the round or phase for which each vertex was last listed
  usher::local_buffer_ref<u32> counts;
  u32 source;
  u32 lane_bits;                              // log2 of the threads that share a stretch
  u32 local_rounds;                           // the most in each phase
  usher::local_buffer_ref<Distance> reaches;  // of the first phases; the last has no limit

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    if (all.rank() == 0 && mine.owns(source) && mine.lower(source, 0)) add_to_frontier(source, 1);
    all.sync();
    u32 round = 1;
    for (u32 phase = 1;; ++phase) {
      const bool grows = phase != 1 && phase <= reaches.size();
      const u32 first_round = round;
      for (; round - first_round != local_rounds && (grows || frontier_count(round).load() != 0);
           ++round) {
        if (grows) list_held_back(all, round + 1, phase);
        expand(all, round, phase);
        all.sync();
      }
      if (round - first_round != local_rounds) all.sync();  // all have seen the empty frontier
      const u64 sent = mail.deliver(
          all, [&](auto& out) { tell_owners(all, out, round, phase); },
          [&](const news<Distance>& heard) {
            if (mine.lower(heard.vertex, heard.distance)) add_to_frontier(heard.vertex, round);
          });
      if (sent == 0 && phase >= reaches.size()) return;
    }
  }

  [[nodiscard]] USHER_HOST_DEVICE Distance reach_in(u32 phase) const {
    return phase < reaches.size() ? reaches[phase - 1] : unreached<Distance>;
  }
  [[nodiscard]] USHER_HOST_DEVICE usher::local_atomic_ref<u32> frontier_count(u32 round) const {
    return counts.at(round % 3 * count_spacing);
  }
  [[nodiscard]] USHER_HOST_DEVICE usher::local_atomic_ref<u32> outgoing_count(u32 phase) const {
    return counts.at((3 + phase % 3) * count_spacing);
  }
  [[nodiscard]] USHER_HOST_DEVICE frontier frontier_of(u32 round) const {
    return {frontiers.data() + round % 2 * (frontiers.size() / 2)};
  }

  /// Notes that a vertex is on a list, and returns `list` if it was on that already. Without
  /// weights or local rounds, no vertex is reached twice in a round.
  [[nodiscard]] USHER_HOST_DEVICE u32 mark(u32 vertex, u32 list) const {
    return mine.weights.size() == 0 && local_rounds == 1 ? 0 : listed.at(vertex).exchange(list);
  }

  /// Claims places of a frontier. Only the last has its index checked, since a hub has thousands.
  [[nodiscard]] USHER_HOST_DEVICE u32 claim(u32 round, u32 count) const {
    const u32 first = frontier_count(round).fetch_add(count);
    static_cast<void>(frontiers[frontiers.size() / 2 + first + count - 1]);
    return first;
  }

  USHER_HOST_DEVICE void add_to_frontier(u32 vertex, u32 round) const {
    const stretch edges = mine.edges_of(vertex);
    if (mark(vertex, round) != round && edges.parts() != 0)
      frontier_of(round).write(claim(round, edges.parts()), edges);
  }

  /// Puts this party's vertices on the frontier, and the others' on the outgoing list. Each step is
  /// taken for all four, so that a thread waits for memory once a step and not once a vertex.
  USHER_HOST_DEVICE void list(const four_ways<Distance>& ways, u32 round, u32 phase) const {
    u32 marks[4];
    stretch edges[4];
    for (u32 k = 0; k < 4; ++k) {
      const u32 vertex = ways.to[k];
      edges[k] =
          ways.is_open[k] && mine.owns(vertex) ? mine.edges_if_own(vertex) : stretch{vertex, 0, 0};
    }
    for (u32 k = 0; k < 4; ++k) {
      const u32 due = mine.owns(ways.to[k]) ? round : phase;
      marks[k] = ways.is_open[k] ? mark(ways.to[k], due) : due;
    }
    const auto goes_out = [&](u32 k) { return !mine.owns(ways.to[k]) && marks[k] != phase; };
    u32 going = 0;
    u32 parts = 0;
    for (u32 k = 0; k < 4; ++k) {
      if (marks[k] == round) edges[k].end = edges[k].begin;
      parts += edges[k].parts();
      going += goes_out(k) ? 1 : 0;
    }
    if (going != 0) {
      u32 index = outgoing_count(phase).fetch_add(going);
      for (u32 k = 0; k < 4; ++k) {
        if (goes_out(k)) outgoing[index++] = ways.to[k];
      }
    }
    if (parts != 0) {
      u32 place = claim(round, parts);
      for (const stretch& all_edges : edges) place = frontier_of(round).write(place, all_edges);
    }
  }

  /// Lists the vertices that this phase's reach has come to. One whose way is shortened meanwhile
  /// is listed by the thread that does so.
  USHER_HOST_DEVICE void list_held_back(const usher::team& all, u32 round, u32 phase) const {
    const Distance before = reach_in(phase - 1);
    const Distance reach = reach_in(phase);
    const u64 vertices = mine.best.size();
    for (u64 first = 4 * all.rank(); first < vertices; first += 4 * all.size()) {
      four_ways<Distance> ways{};
      for (u32 k = 0; k < 4; ++k)
        ways.to[k] = static_cast<u32>(first + k < vertices ? first + k : first);
      mine.look_up(ways);
      for (u32 k = 0; k < 4; ++k) {
        const Distance length = ways.length[k];
        ways.is_open[k] = first + k < vertices && length > before && length <= reach &&
                          length != unreached<Distance>;
      }
      if (ways.any_is_open()) list(ways, round, phase);
    }
  }

  USHER_HOST_DEVICE void expand(const usher::team& all, u32 round, u32 phase) const {
    const Distance reach = reach_in(phase);
    const u64 work = u64{frontier_count(round).load()} << lane_bits;
    const u32 lanes = 1U << lane_bits;
    if (all.rank() == 0) frontier_count(round + 2).store(0);
    for (u64 i = all.rank(); i < work; i += all.size()) {
      const stretch part = frontier_of(round).read(i >> lane_bits);
      const Distance distance = mine.best.at(part.vertex).load();
      for (u32 edge = part.begin + static_cast<u32>(i % lanes); edge < part.end;
           edge += 4 * lanes) {
        four_ways<Distance> ways = mine.ways_along(edge, part.end, lanes, distance);
        mine.sift(ways);
        mine.lower(ways);
        for (u32 k = 0; k < 4; ++k) ways.is_open[k] = ways.is_open[k] && ways.length[k] <= reach;
        if (ways.any_is_open()) list(ways, round + 1, phase);
      }
    }
  }

  /// The list lets all lanes of a warp send together, which is much the fastest. A party that has
  /// work left keeps the search going with a message to itself.
  template <class Out>
  USHER_HOST_DEVICE void tell_owners(const usher::team& all, Out& out, u32 round, u32 phase) const {
    const u32 count = outgoing_count(phase).load();
    if (all.rank() == 0) outgoing_count(phase + 2).store(0);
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
        local_rounds_{is_cut_cleanly(whole) ? 32U : 1U},
        first_reaches_{first_reaches(whole)},
        reaches_{arbiter, first_reaches_.size()} {}

  /// Allocates and clears, which need not be timed.
  void prepare(u32 source) {
    cut_.clear();
    kernels_.clear();
    for (const sample::party& one : cut_.parties().mine) {
      listed_.fill(one.who, 0);
      counts_.fill(one.who, 0);
      reaches_.copy_from(one.who, first_reaches_);
      kernels_.push_back({cut_.of(one), mail_.ref(one.who, one.number), frontiers_.ref(one.who),
                          outgoing_.ref(one.who), listed_.ref(one.who), counts_.ref(one.who),
                          source, one.who.is_gpu() ? lane_bits_ : 0, local_rounds_,
                          reaches_.ref(one.who)});
    }
  }

  void launch() const {
    // The search waits for memory, so it gains from more threads with fewer registers each.
    for (std::size_t i = 0; i < kernels_.size(); ++i)
      cut_.parties().mine[i].who.launch_team(kernels_[i], {.threads_per_block = 768});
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

  /// From half of an average vertex's lightest edge, they grow ever faster up to a quarter of an
  /// average edge. Hops arrive in order anyway, and a clean cut has little news.
  [[nodiscard]] std::vector<Distance> first_reaches(const network<Distance>& whole) const {
    std::vector<Distance> all;
    if (!whole.weights.empty() && local_rounds_ == 1) {
      const double mean = whole.mean_weight();
      double part = cut_.vertices() / (2 * static_cast<double>(whole.weights.size()));
      while (part < 0.25) {
        all.push_back(clamped<Distance>(part * mean));
        part *= 1.25 + 0.25 * static_cast<double>(all.size());
      }
    }
    all.push_back(unreached<Distance>);
    return all;
  }

  const pieces<Distance>& cut_;
  usher::mailbox<news<Distance>> mail_;
  usher::local_buffer<stretch> frontiers_;
  usher::local_buffer<u32> outgoing_;
  usher::local_buffer<u32> listed_;
  usher::local_buffer<u32> counts_;
  u32 lane_bits_;
  u32 local_rounds_;
  std::vector<Distance> first_reaches_;
  usher::local_buffer<Distance> reaches_;
  std::vector<phased_search<Distance>> kernels_;
};

}  // namespace graph
