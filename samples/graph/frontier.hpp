// The stretches of edges that a round of the search in phases has to follow.
#pragma once

#include "graph/pieces.hpp"

namespace graph {

/// Each stretch has a place. One thread lists all of a hub's, and would take long over thousands.
/// So the places come in rows, and a long stretch in the first stands for its whole row.
struct frontier {
  static constexpr u32 row = 32;

  stretch* places;

  /// Writes the `edges.parts()` places from `place` on, and returns the one after them.
  USHER_HOST_DEVICE u32 write(u32 place, stretch edges) const {
    while (edges.begin != edges.end) {
      const u32 left = edges.end - edges.begin;
      const u32 parts = place % row == 0 && left >= row * stretch_edges ? row : 1;
      const u32 end = edges.begin + (left < stretch_edges ? left : parts * stretch_edges);
      places[place] = {edges.vertex, edges.begin, end};
      edges.begin = end;
      place += parts;
    }
    return place;
  }

  [[nodiscard]] USHER_HOST_DEVICE stretch read(u64 place) const {
    const stretch first = places[place - place % row];
    const stretch own = places[place];
    const u32 begin = first.begin + static_cast<u32>(place % row) * stretch_edges;
    return first.parts() == 1 ? own : stretch{first.vertex, begin, begin + stretch_edges};
  }
};

}  // namespace graph
