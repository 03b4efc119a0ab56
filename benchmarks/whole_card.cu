#include <cooperative_groups.h>
#include <cooperative_groups/scan.h>

#include <algorithm>

#include "cube/pocket_cube.hpp"
#include "cuda_support.cuh"
#include "whole_card.hpp"

namespace bench {
namespace {

using std::uint32_t;

constexpr uint32_t piece_edges = 32;
constexpr uint32_t row_pieces = 32;
constexpr std::size_t count_spacing = 32;

/// Claims `count` places of a list, with one atomic for all the lanes that are here.
__device__ uint32_t claim(uint32_t* length, uint32_t count) {
  const auto here = cooperative_groups::coalesced_threads();
  const uint32_t sum = cooperative_groups::inclusive_scan(here, count);
  const uint32_t last = here.size() - 1;
  return here.shfl(here.thread_rank() == last ? atomicAdd(length, sum) : 0, last) + sum - count;
}

/// In which level long ways are followed.
enum class order : std::uint8_t {
  at_once,
  paced,    // a vertex waits on the frontier until its distance is at most `pace` for each level
  reaches,  // a vertex is listed only once it is within the level's reach
};

/// For each level. None of nine other lists was clearly faster on RMAT 18.
__constant__ const uint32_t reaches[] = {0, 2, 3, 5, 12, ~0U};
constexpr uint32_t reach_levels = 5;

/// A frontier holds pieces of vertices' edges, so that a hub is shared out. With `Hubs`, a long
/// piece at the start of a row stands for the whole row.
template <order Order, bool Hubs>
struct card_graph {
  const uint32_t* starts;
  const uint32_t* targets;
  const uint32_t* weights;  // or null
  uint32_t* best;
  uint32_t* listed;
  uint4* frontiers[2];
  uint32_t* counts;
  uint32_t vertex_count;
  uint32_t pace;
  uint32_t lanes = Hubs ? 8 : 1;  // as a constant, it made the search of the grid 2% slower

  [[nodiscard]] __device__ uint4* frontier(uint32_t level) const {
    return level % 2 == 0 ? frontiers[0] : frontiers[1];
  }

  [[nodiscard]] __device__ uint4 piece_at(uint32_t level, uint32_t place) const {
    const uint4 own = frontier(level)[place];
    if (!Hubs) return own;
    const uint4 first = frontier(level)[place - place % row_pieces];
    const uint32_t begin = first.y + place % row_pieces * piece_edges;
    return first.z - first.y <= piece_edges ? own : uint4{first.x, begin, begin + piece_edges, 0};
  }

  /// Lists the vertices that are `reached`. The trips to memory for all of them overlap.
  template <uint32_t Count>
  __device__ void list(const uint32_t (&vertices)[Count], const bool (&reached)[Count],
                       uint32_t level) const {
    uint32_t marks[Count];
    uint32_t begins[Count];
    uint32_t ends[Count];
    for (uint32_t k = 0; k < Count; ++k) {
      marks[k] = reached[k] && weights != nullptr ? atomicExch(&listed[vertices[k]], level) : 0;
      begins[k] = reached[k] ? starts[vertices[k]] : 0;
      ends[k] = reached[k] ? starts[vertices[k] + 1] : 0;
    }
    uint32_t pieces = 0;
    for (uint32_t k = 0; k < Count; ++k) {
      if (marks[k] == level) ends[k] = begins[k];
      pieces += (ends[k] - begins[k] + piece_edges - 1) / piece_edges;
    }
    if (pieces == 0) return;
    uint32_t place = claim(&counts[level % 3 * count_spacing], pieces);
    uint4* at = frontier(level) + place;
    for (uint32_t k = 0; k < Count; ++k) {
      for (uint32_t begin = begins[k]; begin < ends[k];) {
        const bool fills_row =
            Hubs && place % row_pieces == 0 && ends[k] - begin >= row_pieces * piece_edges;
        const uint32_t taken = fills_row ? row_pieces : 1;
        *at = {vertices[k], begin, min(ends[k], begin + taken * piece_edges), 0};
        begin += taken * piece_edges;
        place += taken;
        at += taken;
      }
    }
  }

  /// Lists those of four neighbouring vertices that this level's reach has come to.
  __device__ void list_held_back(uint32_t first, uint32_t level) const {
    const uint4 four = __ldcg(reinterpret_cast<const uint4*>(&best[first]));
    const auto is_due = [level](uint32_t distance) {
      return distance > reaches[level - 1] && distance <= reaches[level] && distance != ~0U;
    };
    list<4>({first, first + 1, first + 2, first + 3},
            {is_due(four.x), is_due(four.y), is_due(four.z), is_due(four.w)}, level + 1);
  }

  __device__ void expand(uint4 piece, uint32_t lane, uint32_t level) const {
    const uint32_t distance = weights == nullptr ? level - 1 : __ldcg(&best[piece.x]);
    const bool waits = Order == order::paced && distance > level * pace;
    const uint32_t reach = Order == order::reaches ? reaches[min(level, reach_levels)] : ~0U;
    for (uint32_t first = piece.y + lane; first < piece.z; first += 4 * lanes) {
      uint32_t to[4];
      uint32_t way[4];
      uint32_t known[4];
      for (uint32_t k = 0; k < 4; ++k) {
        const uint32_t e = min(first + k * lanes, piece.z - 1);
        to[k] = __ldg(&targets[e]);
        way[k] = distance + (weights == nullptr ? 1 : __ldg(&weights[e]));
      }
      for (uint32_t k = 0; k < 4; ++k)
        known[k] = !waits && first + k * lanes < piece.z
                       ? (Hubs ? __ldca(&best[to[k]]) : __ldcg(&best[to[k]]))
                       : 0;
      for (uint32_t k = 0; k < 4; ++k) {
        if (way[k] < known[k] && way[k] > reach) atomicMin(&best[to[k]], way[k]);
        if (way[k] < known[k]) known[k] = way[k] > reach ? 0 : atomicMin(&best[to[k]], way[k]);
      }
      bool reached[4];
      for (uint32_t k = 0; k < 4; ++k) reached[k] = way[k] < known[k];
      if (waits) {
        to[0] = piece.x;
        reached[0] = first == piece.y;
      }
      if (reached[0] || reached[1] || reached[2] || reached[3]) list(to, reached, level + 1);
    }
  }
};

template <order Order, bool Hubs>
__global__ void search_by_frontiers(card_graph<Order, Hubs> g) {
  const auto grid = cooperative_groups::this_grid();
  // Neighbouring warps are in different blocks, so that a small frontier has the whole card.
  const uint32_t rank = (threadIdx.x / 32 * gridDim.x + blockIdx.x) * 32 + threadIdx.x % 32;
  if (rank == 0) {
    g.best[0] = 0;
    g.template list<1>({0}, {true}, 1);
  }
  for (uint32_t level = 1;; ++level) {
    grid.sync();
    const uint32_t count = __ldcg(&g.counts[level % 3 * count_spacing]);
    const bool grows = Order == order::reaches && level > 1 && level <= reach_levels;
    if (count == 0 && !grows) return;
    if (rank == 0) g.counts[(level + 2) % 3 * count_spacing] = 0;
    for (uint32_t v = 4 * rank; grows && v < g.vertex_count; v += 4 * gridDim.x * blockDim.x)
      g.list_held_back(v, level);
    for (uint32_t i = rank / g.lanes; i < count; i += gridDim.x * blockDim.x / g.lanes)
      g.expand(g.piece_at(level, i), rank % g.lanes, level);
  }
}

constexpr uint32_t cube_slots = 2 * cube::all_states;
constexpr uint32_t cube_levels = 32;

__global__ void explore_states(uint32_t* seen, uint32_t* found, uint32_t* counts) {
  const auto admit = [=](cube::state s, uint32_t level, uint32_t first) {
    for (uint32_t slot = cube::spread(cube::hash(s), cube_slots);;) {
      uint32_t there = __ldcg(&seen[slot]);
      if (there == 0) there = atomicCAS(&seen[slot], 0U, s);
      if (there == 0) break;
      if (there == s) return;
      if (++slot == cube_slots) slot = 0;
    }
    found[first + claim(&counts[level], 1)] = s;
  };
  const auto grid = cooperative_groups::this_grid();
  const uint32_t rank = blockIdx.x * blockDim.x + threadIdx.x;
  if (rank == 0) admit(cube::solved, 0, 0);
  for (uint32_t level = 0, begin = 0;; ++level) {
    grid.sync();
    const uint32_t end = begin + __ldcg(&counts[level]);
    if (end == begin) return;
    for (uint32_t i = begin + rank; i < end; i += gridDim.x * blockDim.x)
      cube::for_each_move(found[i], true, [&](cube::state next) { admit(next, level + 1, end); });
    begin = end;
  }
}

/// Seconds for a launch of at most `most` blocks on each multiprocessor.
template <class... Arguments>
double time_resident(void (*kernel)(Arguments...), int most, Arguments... arguments) {
  int fit = 0;
  int processors = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&fit, kernel, block_threads, 0));
  check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
  void* pointers[] = {static_cast<void*>(&arguments)...};
  check(cudaDeviceSynchronize());
  return seconds_for([&] {
    check(cudaLaunchCooperativeKernel(reinterpret_cast<const void*>(kernel),
                                      static_cast<unsigned>(processors * std::min(fit, most)),
                                      block_threads, pointers, 0, nullptr));
    check(cudaDeviceSynchronize());
  });
}

cuda_array<uint32_t> uploaded(const std::vector<uint32_t>& values) {
  cuda_array<uint32_t> copy = zeroed_on_device<uint32_t>(values.size() + 1);
  check(cudaMemcpy(copy.get(), values.data(), values.size() * sizeof(uint32_t),
                   cudaMemcpyHostToDevice));
  return copy;
}

std::vector<uint32_t> downloaded(const cuda_array<uint32_t>& on_device, std::size_t count) {
  std::vector<uint32_t> values(count);
  check(
      cudaMemcpy(values.data(), on_device.get(), count * sizeof(uint32_t), cudaMemcpyDeviceToHost));
  return values;
}

/// Keeps the fastest of several searches, on grids of different sizes. The first warms the cache.
template <order Order, bool Hubs>
void try_search(const graph::network<uint32_t>& whole, timed_answer& fastest) {
  const uint32_t vertices = whole.vertices();
  const std::size_t pieces = vertices + whole.targets.size() / piece_edges;
  const auto starts = uploaded(whole.starts);
  const auto targets = uploaded(whole.targets);
  const auto weights = uploaded(whole.weights);
  const auto frontiers = zeroed_on_device<uint4>(2 * pieces);
  // On the grid, distances grow by about this part of the mean weight in each level.
  const auto pace =
      static_cast<uint32_t>(std::max(1.0, Order == order::paced ? 0.455 * whole.mean_weight() : 0));
  for (const int most_blocks : {1, 1, 2, 4, 8}) {
    const auto best = uploaded(std::vector(vertices + 3, graph::unreached<uint32_t>));
    const auto listed = zeroed_on_device<uint32_t>(vertices);
    const auto counts = zeroed_on_device<uint32_t>(3 * count_spacing);
    const card_graph<Order, Hubs> g{
        starts.get(), targets.get(), whole.weights.empty() ? nullptr : weights.get(),
        best.get(),   listed.get(),  {frontiers.get(), frontiers.get() + pieces},
        counts.get(), vertices,      pace};
    const double seconds = time_resident(search_by_frontiers<Order, Hubs>, most_blocks, g);
    if (seconds < fastest.seconds) fastest = {seconds, downloaded(best, vertices)};
  }
}

}  // namespace

timed_answer search_whole_card(const graph::network<uint32_t>& whole) {
  timed_answer fastest{1e9, {}};
  if (whole.targets.size() > std::size_t{8} * whole.vertices()) {
    try_search<order::at_once, true>(whole, fastest);
    if (!whole.weights.empty()) try_search<order::reaches, true>(whole, fastest);
  } else {
    try_search<order::at_once, false>(whole, fastest);
    if (!whole.weights.empty()) try_search<order::paced, false>(whole, fastest);
  }
  return fastest;
}

timed_answer explore_whole_card() {
  const auto seen = zeroed_on_device<uint32_t>(cube_slots);
  const auto found = zeroed_on_device<uint32_t>(cube::all_states);
  const auto counts = zeroed_on_device<uint32_t>(cube_levels);
  const double seconds = time_resident(explore_states, 8, seen.get(), found.get(), counts.get());
  return {seconds, downloaded(counts, cube_levels)};
}

}  // namespace bench
