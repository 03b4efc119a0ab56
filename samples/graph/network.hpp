// A directed graph in the host's memory, where it comes from, and the serial answers.
#pragma once

#include <cstdint>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

namespace graph {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

inline constexpr u64 most_edges = (u64{1} << 32) - 1024;

/// The distance of a vertex that no path leads to.
template <class Distance>
inline constexpr Distance unreached = std::numeric_limits<Distance>::max();

/// The edges of vertex `v` are those from `starts[v]` up to `starts[v + 1]`.
template <class Distance>
struct network {
  std::vector<u32> starts;
  std::vector<u32> targets;
  std::vector<Distance> weights;  // empty if each edge counts as one hop

  [[nodiscard]] u32 vertices() const { return static_cast<u32>(starts.size() - 1); }

  /// Of a graph that has weights.
  [[nodiscard]] double mean_weight() const {
    return std::accumulate(weights.begin(), weights.end(), 0.0) /
           static_cast<double>(weights.size());
  }
};

template <class Distance>
struct edge {
  u32 from;
  u32 to;
  Distance weight;
};

/// Sorts edges by their first end. With `two_way`, each also runs backwards.
template <class Distance>
network<Distance> connect(u32 vertices, const std::vector<edge<Distance>>& edges, bool two_way);

/// Graph500's generator, with weights from 1 to 255. The permutation leaves the largest hub at 0.
network<u32> make_rmat(u32 scale);

/// A square grid with four neighbours, and weights from 1 to 255.
network<u32> make_grid(u32 side);

/// Throws `std::invalid_argument` unless a search of such a graph fits into this machine's memory.
void require_memory(double vertices, double edges, u64 participants = 1);

/// Breadth-first search, or with weights, Dijkstra's algorithm.
template <class Distance>
std::vector<Distance> search_serially(const network<Distance>& whole, u32 source);

}  // namespace graph
