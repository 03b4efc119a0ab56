// A graph cut into pieces. Each party owns a run of vertices, and alone holds their edges.
#pragma once

#include <algorithm>
#include <bit>
#include <span>

#include <usher/usher.hpp>

#include "common/parties.hpp"
#include "graph/network.hpp"

namespace graph {

/// A vertex with more edges than this is shared between threads.
inline constexpr u32 stretch_edges = 32;

/// Up to four ways to vertices, which one thread has followed at the same time.
template <class Distance>
struct four_ways {
  u32 to[4];
  Distance length[4];
  u32 shortest;  // a bit for each that is the shortest so far

  [[nodiscard]] USHER_HOST_DEVICE bool is_shortest(u32 k) const { return (shortest >> k & 1) != 0; }

  /// Calls `visit(vertex, distance)` for each of those.
  template <class Visit>
  USHER_HOST_DEVICE void for_each_shortest(Visit visit) const {
    for (u32 left = shortest; left != 0; left &= left - 1) {
      const u32 bit = left & (0 - left);
      visit(chosen(to, bit), chosen(length, bit));
    }
  }

 private:
  /// Indexing by a variable would move the array out of registers.
  template <class T>
  USHER_HOST_DEVICE static T chosen(const T (&four)[4], u32 bit) {
    const T low = bit == 1 ? four[0] : four[1];
    const T high = bit == 4 ? four[2] : four[3];
    return bit < 4 ? low : high;
  }
};

/// One party's piece, as its kernels see it.
template <class Distance>
struct piece {
  usher::local_buffer_ref<u32> starts;  // from vertex `first` on
  usher::local_buffer_ref<u32> targets;
  usher::local_buffer_ref<Distance> weights;  // empty for hops
  /// For every vertex. Of another party's, it is the least that this one has found: there is no
  /// need to tell the owner of a longer way.
  usher::local_buffer_ref<Distance> best;
  u32 first;
  u32 per_party;

  [[nodiscard]] USHER_HOST_DEVICE bool owns(u32 vertex) const { return vertex - first < per_party; }
  [[nodiscard]] USHER_HOST_DEVICE u32 owner(u32 vertex) const { return vertex / per_party; }

  /// Where the edges of one of its own vertices begin.
  [[nodiscard]] USHER_HOST_DEVICE u32 start(u32 vertex) const { return starts[vertex - first]; }

  /// Notes a way to a vertex, and says whether it is the shortest so far.
  [[nodiscard]] USHER_HOST_DEVICE bool lower(u32 vertex, Distance distance) const {
    return best.at(vertex).fetch_min(distance) > distance;
  }

  /// Follows every `step`th edge from `begin` on, at `distance`. It takes four at a time, so that
  /// their trips to memory overlap, and calls `found(ways)` if any of them is the shortest so far.
  template <class Found>
  USHER_HOST_DEVICE void relax(u32 begin, u32 end, u32 step, Distance distance, Found found) const {
    for (; begin < end; begin += 4 * step) {
      four_ways<Distance> ways{};
      Distance known[4];
      for (u32 k = 0; k < 4; ++k) {
        const u32 e = begin + k * step < end ? begin + k * step : begin;
        ways.to[k] = targets.data()[e];
        ways.length[k] = distance + (weights.size() == 0 ? 1 : weights.data()[e]);
      }
      for (u32 k = 0; k < 4; ++k) {
        const bool counts = begin + k * step < end && ways.length[k] >= distance;  // or it wrapped
        known[k] = counts ? best.at(ways.to[k]).load() : 0;
      }
      for (u32 k = 0; k < 4; ++k) {
        if (ways.length[k] < known[k]) known[k] = best.at(ways.to[k]).fetch_min(ways.length[k]);
      }
      for (u32 k = 0; k < 4; ++k) ways.shortest |= (ways.length[k] < known[k] ? 1U : 0U) << k;
      if (ways.shortest != 0) found(ways);
    }
  }
};

/// The pieces of this process's parties.
template <class Distance>
class pieces {
 public:
  pieces(usher::arbiter& arbiter, const sample::parties& all, const network<Distance>& whole)
      : all_{all},
        vertices_{whole.vertices()},
        per_party_{(vertices_ - 1) / all.count + 1},
        starts_{arbiter, u64{per_party_} + 1},
        targets_{arbiter, most_edges_of(whole)},
        weights_{arbiter, whole.weights.empty() ? 0 : targets_.size()},
        best_{arbiter, vertices_} {
    for (const auto& [who, party] : all.mine) {
      const u32 begin = whole.starts[first_of(party)];
      const u32 edges = whole.starts[first_of(party + 1)] - begin;
      std::vector<u32> starts(whole.starts.begin() + first_of(party),
                              whole.starts.begin() + first_of(party + 1) + 1);
      for (u32& start : starts) start -= begin;
      starts_.copy_from(who, starts);
      targets_.copy_from(who, std::span{whole.targets}.subspan(begin, edges));
      if (weights_.size() != 0)
        weights_.copy_from(who, std::span{whole.weights}.subspan(begin, edges));
    }
  }

  [[nodiscard]] const sample::parties& parties() const { return all_; }
  [[nodiscard]] u32 vertices() const { return vertices_; }
  [[nodiscard]] u32 per_party() const { return per_party_; }
  [[nodiscard]] u64 edges_per_party() const { return targets_.size(); }

  [[nodiscard]] u32 first_of(u32 party) const {
    return static_cast<u32>(std::min<u64>(u64{party} * per_party_, vertices_));
  }

  [[nodiscard]] piece<Distance> of(const sample::party& one) const {
    return {starts_.ref(one.who), targets_.ref(one.who), weights_.ref(one.who),
            best_.ref(one.who),   first_of(one.number),  per_party_};
  }

  /// Forgets the last search.
  void clear() const {
    for (const sample::party& one : all_.mine) best_.fill(one.who, unreached<Distance>);
  }

  /// The distances of a party's own vertices.
  [[nodiscard]] std::vector<Distance> distances(const sample::party& one) const {
    std::vector<Distance> own(first_of(one.number + 1) - first_of(one.number));
    best_.copy_to(one.who, own, first_of(one.number));
    return own;
  }

 private:
  [[nodiscard]] u64 most_edges_of(const network<Distance>& whole) const {
    u32 most = 0;
    for (u32 party = 0; party < all_.count; ++party)
      most = std::max(most, whole.starts[first_of(party + 1)] - whole.starts[first_of(party)]);
    return most;
  }

  sample::parties all_;
  u32 vertices_;
  u32 per_party_;
  usher::local_buffer<u32> starts_;
  usher::local_buffer<u32> targets_;
  usher::local_buffer<Distance> weights_;
  usher::local_buffer<Distance> best_;
};

}  // namespace graph
