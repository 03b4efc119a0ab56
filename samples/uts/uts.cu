// Unbalanced Tree Search: counts the nodes of a tree that cannot be split in advance. The kernel is
// in search.hpp.
#include <usher/usher.hpp>

#include "common/app.hpp"
#include "uts/search.hpp"
#include "uts/tree_flags.hpp"

namespace {

std::uint64_t tasks_so_far(const usher::queue_stats& stats) {
  std::uint64_t sum = 0;
  for (const usher::participant_stats& row : stats.participants) sum += row.tasks;
  return sum;
}

std::vector<sample::share> own_shares(const sample::run& run, const usher::queue_stats& stats) {
  std::vector<sample::share> shares;
  for (const usher::participant& p : run.participants) {
    for (const usher::participant_stats& row : stats.participants) {
      if (row.name == p.name()) shares.push_back({row.name, row.tasks, row.stolen});
    }
  }
  return shares;
}

bool count_nodes(sample::run& run, const uts::named_tree& tree) {
  const uts::search search{run.arbiter};
  if (run.leads()) {
    search.queue.push(tree.shape.root());
    search.queue.close();
  }
  run.meet();

  const sample::stopwatch clock;
  {
    const sample::progress_line progress{
        run.leads() && !run.json, [&] {
          return std::to_string(tasks_so_far(search.queue.stats()) / 1'000'000) + " million nodes";
        }};
    for (const usher::participant& p : run.participants) p.launch_team(search.on(p, tree.shape));
    run.arbiter.wait();
    run.meet();
  }
  const double seconds = clock.seconds();

  const std::vector<sample::share> shares = run.gather(own_shares(run, search.queue.stats()));
  if (!run.leads()) return true;
  const std::uint64_t nodes = search.nodes.load();
  std::uint64_t tasks = 0;
  for (const sample::share& row : shares) tasks += row.tasks;
  const bool passed =
      tasks == nodes && tree.agrees(nodes, search.leaves.load(), search.depth.load());
  run.print({{{"tree", tree.name},
              {"nodes", nodes},
              {"leaves", search.leaves.load()},
              {"depth", std::uint64_t{search.depth.load()}},
              {"seconds", seconds},
              {"nodes_per_second", static_cast<double>(nodes) / seconds},
              {"passed", passed}},
             shares});
  return passed;
}

}  // namespace

int main(int argc, char** argv) {
  sample::app app{"uts", "Unbalanced Tree Search, with work stealing between participants."};
  uts::tree_flags flags{app};
  app.allow_processes();
  app.validate([&] { static_cast<void>(flags.chosen()); });
  return app.main(argc, argv, [&](sample::run& run) { return count_nodes(run, flags.chosen()); });
}
