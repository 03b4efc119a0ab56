#include "graph/network.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <random>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "common/system.hpp"

namespace graph {
namespace {

u32 random_weight(std::mt19937_64& random) { return static_cast<u32>(random() % 255) + 1; }

/// Visits vertices in the order that `pending` gives them, and skips entries that are out of date.
template <class Distance, class Pending, class Next>
std::vector<Distance> settle(const network<Distance>& whole, u32 source, Pending pending,
                             Next next) {
  std::vector<Distance> best(whole.vertices(), unreached<Distance>);
  best[source] = 0;
  pending.emplace(0, source);
  while (!pending.empty()) {
    const auto [distance, vertex] = next(pending);
    pending.pop();
    if (distance != best[vertex]) continue;
    for (u32 e = whole.starts[vertex]; e != whole.starts[vertex + 1]; ++e) {
      const Distance further = distance + (whole.weights.empty() ? 1 : whole.weights[e]);
      if (further >= best[whole.targets[e]]) continue;
      best[whole.targets[e]] = further;
      pending.emplace(further, whole.targets[e]);
    }
  }
  return best;
}

}  // namespace

template <class Distance>
network<Distance> connect(u32 vertices, const std::vector<edge<Distance>>& edges, bool two_way) {
  const auto for_each_edge = [&](auto visit) {
    for (const edge<Distance>& e : edges) {
      visit(e.from, e.to, e.weight);
      if (two_way) visit(e.to, e.from, e.weight);
    }
  };
  network<Distance> whole{std::vector<u32>(u64{vertices} + 1), {}, {}};
  for_each_edge([&](u32 from, u32 /*to*/, Distance /*weight*/) { ++whole.starts[from]; });
  std::partial_sum(whole.starts.begin(), whole.starts.end(), whole.starts.begin());
  whole.targets.resize(whole.starts.back());
  whole.weights.resize(whole.starts.back());
  for_each_edge([&](u32 from, u32 to, Distance weight) {
    const u32 place = --whole.starts[from];
    whole.targets[place] = to;
    whole.weights[place] = weight;
  });
  return whole;
}

network<u32> make_rmat(u32 scale) {
  const u32 vertices = 1U << scale;
  require_memory(vertices, 32.0 * vertices);
  std::mt19937_64 random{scale};
  std::vector<u32> names(vertices);
  std::iota(names.begin(), names.end(), 0);
  // By hand, since std::shuffle differs between standard libraries.
  for (u32 v = vertices - 1; v > 1; --v) std::swap(names[v], names[1 + random() % v]);

  std::vector<edge<u32>> edges(u64{16} * vertices);
  for (edge<u32>& e : edges) {
    u32 from = 0;
    u32 to = 0;
    u64 dice = 0;
    for (u32 bit = 0; bit < scale; ++bit, dice /= 100) {
      if (bit % 7 == 0) dice = random();
      const u64 percent = dice % 100;
      from = 2 * from + static_cast<u32>(percent >= 76);
      to = 2 * to + static_cast<u32>(percent - 57 < 19) + static_cast<u32>(percent >= 95);
    }
    e = {names[from], names[to], random_weight(random)};
  }
  return connect(vertices, edges, true);
}

network<u32> make_grid(u32 side) {
  const u32 vertices = side * side;
  require_memory(vertices, 4.0 * vertices);
  std::mt19937_64 random{side};
  std::vector<edge<u32>> edges;
  edges.reserve(u64{2} * vertices);
  for (u32 v = 0; v < vertices; ++v) {
    if (v % side != side - 1) edges.push_back({v, v + 1, random_weight(random)});
    if (v + side < vertices) edges.push_back({v, v + side, random_weight(random)});
  }
  return connect(vertices, edges, true);
}

void require_memory(double vertices, double edges, u64 participants) {
  // The graph, the serial search and the pieces; and what each participant notes of every vertex.
  const double bytes = 48 * edges + (64 + 20 * static_cast<double>(participants)) * vertices;
  const double memory = sample::bytes_of_memory();
  std::ostringstream reason;
  reason.precision(3);
  reason << vertices << " vertices and " << edges << " edges ";
  if (bytes > memory) {
    reason << "need " << bytes / 1e9 << " GB of memory, and this machine has " << memory / 1e9;
  } else if (std::max(vertices, edges) > most_edges) {
    reason << "are too many: the limit for each is " << most_edges;
  } else {
    return;
  }
  throw std::invalid_argument{reason.str()};
}

template <class Distance>
std::vector<Distance> search_serially(const network<Distance>& whole, u32 source) {
  using entry = std::pair<Distance, u32>;
  using heap = std::priority_queue<entry, std::vector<entry>, std::greater<>>;
  if (whole.weights.empty())
    return settle(whole, source, std::queue<entry>{}, [](auto& line) { return line.front(); });
  return settle(whole, source, heap{}, [](auto& nearest) { return nearest.top(); });
}

template network<double> connect(u32, const std::vector<edge<double>>&, bool);
template std::vector<u32> search_serially(const network<u32>&, u32);
template std::vector<double> search_serially(const network<double>&, u32);

}  // namespace graph
