// Breadth-first search and shortest paths, on a graph whose vertices each belong to one
// participant.
#include <set>
#include <variant>

#include "common/app.hpp"
#include "graph/by_mailbox.hpp"
#include "graph/by_queue.hpp"
#include "graph/matrix_market.hpp"

namespace {

using graph::network;
using graph::u32;
using graph::u64;

struct settings {
  std::string algorithm = "bfs";
  std::string method = "mailbox";
  std::string file;
  u64 rmat = 0;
  u64 grid = 0;
  u64 source = 0;
};

/// Only a file's weights need more than integers.
using any_network = std::variant<network<u32>, network<double>>;

/// Blames a flag for a graph that cannot be had.
template <class Make>
auto blaming(const std::string& flag, Make make) {
  try {
    return make();
  } catch (const std::invalid_argument& refusal) {
    throw sample::usage_error{flag + ": " + refusal.what()};
  } catch (const std::bad_alloc&) {
    throw sample::usage_error{flag + ": there is not enough memory for this graph"};
  }
}

std::string origin_of(const settings& wanted) {
  if (!wanted.file.empty()) return wanted.file;
  return wanted.grid != 0 ? "--grid" : "--rmat";
}

any_network make_network(const settings& wanted) {
  network<u32> whole;
  if (!wanted.file.empty()) {
    network<double> read = graph::read_matrix_market(wanted.file);
    if (wanted.algorithm == "sssp") return read;
    whole = {std::move(read.starts), std::move(read.targets), {}};
  } else if (wanted.grid != 0) {
    whole = graph::make_grid(static_cast<u32>(wanted.grid));
  } else {
    whole = graph::make_rmat(static_cast<u32>(wanted.rmat != 0 ? wanted.rmat : 18));
  }
  if (wanted.algorithm == "bfs") whole.weights = {};
  return whole;
}

any_network load(const settings& wanted) {
  if (wanted.algorithm != "bfs" && wanted.algorithm != "sssp")
    throw sample::usage_error{"--algorithm: '" + wanted.algorithm + "' is not bfs or sssp"};
  if (wanted.method != "mailbox" && wanted.method != "queue")
    throw sample::usage_error{"--method: '" + wanted.method + "' is not mailbox or queue"};
  if (int{wanted.rmat != 0} + int{wanted.grid != 0} + int{!wanted.file.empty()} > 1)
    throw sample::usage_error{"--rmat, --grid and --file: give only one"};
  any_network whole = blaming(origin_of(wanted), [&] { return make_network(wanted); });
  const u32 vertices = std::visit([](const auto& any) { return any.vertices(); }, whole);
  if (wanted.source < vertices) return whole;
  throw sample::usage_error{"--source: there is no vertex " + std::to_string(wanted.source) +
                            "; they are numbered from 0 to " + std::to_string(vertices - 1)};
}

template <class Method>
double time_search(sample::run& run, Method method, u32 source) {
  method.prepare(source);
  run.meet();
  const sample::stopwatch clock;
  method.launch();
  run.arbiter.wait();
  run.meet();
  return clock.seconds();
}

template <class Distance>
bool search(sample::run& run, const settings& wanted, const network<Distance>& whole) {
  const sample::parties all = run.number_participants();
  const bool uses_queue = wanted.method == "queue";
  if (uses_queue && std::set(all.indices.begin(), all.indices.end()).size() != all.count)
    run.refuse("--method: push_to stays on one machine; use mailbox for several");
  blaming(origin_of(wanted), [&] {
    graph::require_memory(whole.vertices(), static_cast<double>(whole.targets.size()),
                          all.mine.size());
  });
  const auto source = static_cast<u32>(wanted.source);
  const graph::pieces cut{run.arbiter, all, whole};
  const double seconds = uses_queue
                             ? time_search(run, graph::by_queue{run.arbiter, cut, whole}, source)
                             : time_search(run, graph::by_mailbox{run.arbiter, cut, whole}, source);

  using total = std::conditional_t<std::is_integral_v<Distance>, u64, double>;
  const std::vector<Distance> expected = graph::search_serially(whole, source);
  u64 wrong = 0;
  u64 reached = 0;
  total farthest = 0;
  total sum = 0;
  std::vector<sample::share> shares;
  for (const sample::party& one : all.mine) {
    shares.push_back({one.who.name()});
    u32 vertex = cut.first_of(one.number);
    for (const Distance distance : cut.distances(one)) {
      if (distance != expected[vertex++]) ++wrong;
      if (distance == graph::unreached<Distance>) continue;
      ++shares.back().tasks;
      farthest = std::max<total>(farthest, distance);
      sum += distance;
    }
    reached += shares.back().tasks;
  }
  const bool passed = run.reduce(wrong) == 0;
  run.print({{{"algorithm", wanted.algorithm},
              {"method", wanted.method},
              {"vertices", u64{whole.vertices()}},
              {"edges", u64{whole.targets.size()}},
              {"reached", run.reduce(reached)},
              {"max_distance", run.reduce(farthest, usher::reduction::max)},
              {"distance_sum", run.reduce(sum)},
              {"seconds", seconds},
              {"passed", passed}},
             run.gather(shares)});
  return passed;
}

}  // namespace

int main(int argc, char** argv) {
  settings wanted;
  any_network whole;
  sample::app app{"graph", "Searches a graph whose vertices each belong to one participant."};
  app.text("--algorithm", wanted.algorithm, "bfs counts hops, and sssp adds weights");
  app.count("--rmat", wanted.rmat, 1, 26, "An RMAT graph of 2^N vertices. The default is 18");
  app.count("--grid", wanted.grid, 1, 16'384, "A square grid with this side");
  app.text("--file", wanted.file, "A Matrix Market coordinate file");
  app.count("--source", wanted.source, 0, graph::most_edges, "The first vertex, counted from 0");
  app.text("--method", wanted.method, "mailbox works in phases, and queue by tasks");
  app.allow_processes();
  app.validate([&] { whole = load(wanted); });
  return app.main(argc, argv, [&](sample::run& run) {
    return std::visit([&](const auto& any) { return search(run, wanted, any); }, whole);
  });
}
