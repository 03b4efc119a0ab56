// A graph cut into pieces. Each party owns a run of vertices, and alone holds their edges.
#pragma once

#include <algorithm>
#include <bit>
#include <span>
#include <type_traits>

#include <usher/usher.hpp>

#include "common/parties.hpp"
#include "graph/network.hpp"

namespace graph {

/// A vertex with more edges than this is shared between threads.
inline constexpr u32 stretch_edges = 32;

/// The distance that is nearest to a length, or `unreached` if that is too long for one.
template <class Distance>
USHER_HOST_DEVICE Distance clamped(double length) {
  constexpr Distance most = unreached<Distance>;
  const double rounded = length + (std::is_integral_v<Distance> ? 0.5 : 0);
  return rounded < static_cast<double>(most) ? static_cast<Distance>(rounded) : most;
}

/// Some edges of a vertex.
struct alignas(16) stretch {
  u32 vertex;
  u32 begin;
  u32 end;

  /// How many stretches of at most `stretch_edges` this makes.
  [[nodiscard]] USHER_HOST_DEVICE u32 parts() const {
    return begin == end ? 0 : (end - begin - 1) / stretch_edges + 1;
  }
};

/// Up to four ways to vertices. One thread follows them together, so that their trips to memory
/// overlap.
template <class Distance>
struct four_ways {
  u32 to[4];
  Distance length[4];
  bool is_open[4];  // no way there is known to be as short

  [[nodiscard]] USHER_HOST_DEVICE bool any_is_open() const {
    return is_open[0] || is_open[1] || is_open[2] || is_open[3];
  }
};

/// One party's piece, as its kernels see it.
template <class Distance>
struct piece {
  usher::local_buffer_ref<u32> starts;  // `per_party + 1` of them, from vertex `first` on
  usher::local_buffer_ref<u32> targets;
  usher::local_buffer_ref<Distance> weights;  // empty for hops
  /// For every vertex. Of another party's, it is the least that this one has found: there is no
  /// need to tell the owner of a longer way.
  usher::local_buffer_ref<Distance> best;
  u32 first;
  u32 per_party;

  [[nodiscard]] USHER_HOST_DEVICE bool owns(u32 vertex) const { return vertex - first < per_party; }
  [[nodiscard]] USHER_HOST_DEVICE u32 owner(u32 vertex) const { return vertex / per_party; }

  /// For one of its own vertices. Any other fails with `out_of_range`.
  [[nodiscard]] USHER_HOST_DEVICE stretch edges_of(u32 vertex) const {
    const u32* end = &starts[u64{vertex - first} + 1];
    return {vertex, end[-1], *end};
  }

  /// The same for any vertex: another party's gets those of this one's first. That needs no check
  /// of the index, which would make the loads for several vertices wait for one another.
  [[nodiscard]] USHER_HOST_DEVICE stretch edges_if_own(u32 vertex) const {
    const u32* begin = starts.data() + (owns(vertex) ? vertex - first : 0);
    return {vertex, begin[0], begin[1]};
  }

  /// Notes a way to a vertex, and says whether it is the shortest so far.
  [[nodiscard]] USHER_HOST_DEVICE bool lower(u32 vertex, Distance distance) const {
    return best.at(vertex).fetch_min(distance) > distance;
  }

  /// The ways along every `step`th edge from `begin` on, from a vertex at `distance`.
  [[nodiscard]] USHER_HOST_DEVICE four_ways<Distance> ways_along(u32 begin, u32 end, u32 step,
                                                                 Distance distance) const {
    four_ways<Distance> ways{};
    for (u32 k = 0; k < 4; ++k) {
      const u32 e = begin + k * step < end ? begin + k * step : begin;
      ways.to[k] = targets.data()[e];
      ways.length[k] = distance + (weights.size() == 0 ? 1 : weights.data()[e]);
      ways.is_open[k] = begin + k * step < end && ways.length[k] >= distance;  // or it wrapped
    }
    return ways;
  }

  /// Closes the ways that are too long. That costs a trip to memory, and spares most atomics.
  USHER_HOST_DEVICE void sift(four_ways<Distance>& ways) const {
    close_unless_below(ways, [&](const element& known, u32 /*k*/) { return known.load(); });
  }

  /// Notes the open ways, and closes those that are not the shortest so far.
  USHER_HOST_DEVICE void lower(four_ways<Distance>& ways) const {
    close_unless_below(ways, [&](const element& known, u32 k) {
      return ways.is_open[k] ? known.fetch_min(ways.length[k]) : 0;
    });
  }

  /// Gives each way the length of the shortest so far, which closes it.
  USHER_HOST_DEVICE void look_up(four_ways<Distance>& ways) const {
    close_unless_below(ways, [&](const element& known, u32 k) {
      ways.length[k] = known.load();
      return ways.length[k];
    });
  }

 private:
  using element = usher::local_atomic_ref<Distance>;

  /// The compiler moves a load down to its first use, past the checks of other indices, and it then
  /// waits for those. So the first check is of the highest index, and the accesses follow the last.
  template <class Access>
  USHER_HOST_DEVICE void close_unless_below(four_ways<Distance>& ways, Access access) const {
    u32 highest = 0;
    for (const u32 vertex : ways.to) highest = vertex > highest ? vertex : highest;
    static_cast<void>(best.at(highest));
    const element ends[] = {best.at(ways.to[0]), best.at(ways.to[1]), best.at(ways.to[2]),
                            best.at(ways.to[3])};
    Distance known[4];
    for (u32 k = 0; k < 4; ++k) known[k] = access(ends[k], k);
    for (u32 k = 0; k < 4; ++k) ways.is_open[k] = ways.is_open[k] && ways.length[k] < known[k];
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
