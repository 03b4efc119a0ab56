// Finds the shortest Golomb ruler by exhaustive search. A work_queue spreads the tree, and one
// atomic holds the best length so far, which prunes it on every participant.
#include <usher/usher.hpp>

#include "branch_and_bound/ruler.hpp"
#include "common/app.hpp"

namespace {

using golomb::ruler;

struct search {
  golomb::problem sought;
  usher::work_queue_ref<ruler> queue;
  usher::atomic_ref<std::uint32_t> best;
  usher::buffer_ref<ruler> by_length;

  USHER_HOST_DEVICE void operator()(const usher::team& /*all*/) const {
    queue.drain([&](const ruler& r, usher::worker<ruler>& worker) {
      // A local read. A bound that is a little out of date only prunes a little less.
      const std::uint32_t bound = best.load_cached();
      const unsigned last = r.count - 1U;
      if (sought.least_length(last, r.length()) >= bound) return;
      if (r.count == sought.marks) {
        // Only one caller can lower the bound to this length, so the element has one writer.
        if (best.fetch_min(r.length()) > r.length()) by_length[r.length()] = r;
        return;
      }

      // Two branches keep the queue shallow: move the last mark on, or keep it and add another.
      golomb::distances taken;
      for (unsigned i = 1; i < last; ++i) taken.add_mark(r.marks[i]);
      for (unsigned index = last; index <= last + 1; ++index) {
        const unsigned position = taken.next_free(r.length());
        if (sought.least_length(index, position) < bound) worker.push(r.with_mark(index, position));
        taken.add_mark(r.length());
      }
    });
  }
};

ruler shortest_ruler(sample::run& run, usher::work_queue<ruler>& queue,
                     const golomb::problem& sought) {
  const usher::atomic<std::uint32_t> best{run.arbiter, golomb::length_limit};
  const usher::buffer<ruler> by_length{run.arbiter, golomb::length_limit};
  queue.push(ruler{{0, 1}, 2});
  queue.close();
  for (const usher::participant& p : run.participants) {
    p.launch_team(search{sought, queue.ref(p), best.ref(p), by_length.ref(p)});
  }
  run.arbiter.wait();
  queue.reset();
  return golomb::in_usual_direction(by_length[best.load()]);
}

bool solve(sample::run& run, std::uint64_t marks) {
  usher::work_queue<ruler> queue{run.arbiter, "rulers"};
  golomb::problem sought;
  ruler found{};
  bool passed = true;

  // Each round's result sharpens the bounds of the later ones.
  const sample::stopwatch clock;
  for (sought.marks = 2; passed && sought.marks <= marks; ++sought.marks) {
    found = shortest_ruler(run, queue, sought);
    passed = golomb::is_optimal(found, sought.marks);
    if (passed) sought.shortest[sought.marks] = static_cast<std::uint8_t>(found.length());
  }
  const double seconds = clock.seconds();

  std::uint64_t nodes = 0;
  std::vector<sample::share> shares;
  for (const usher::participant_stats& row : queue.stats().participants) {
    nodes += row.tasks;
    shares.push_back({row.name, row.tasks, row.stolen});
  }
  const std::vector<std::uint64_t> positions(found.marks, found.marks + found.count);
  run.print({{{"marks", std::uint64_t{found.count}},
              {"length", positions.empty() ? 0 : positions.back()},
              {"ruler", positions},
              {"nodes", nodes},
              {"seconds", seconds},
              {"passed", passed}},
             shares});
  return passed;
}

}  // namespace

int main(int argc, char** argv) {
  std::uint64_t marks = 0;
  sample::app app{"branch_and_bound", "Finds the shortest Golomb ruler, with a shared bound."};
  app.count("--marks", marks, 2, golomb::most_marks,
            "Marks on the ruler. The default is 13 with a GPU, and otherwise 11");
  return app.main(argc, argv, [&](sample::run& run) {
    if (marks == 0) marks = run.has_gpu() ? 13 : 11;
    return solve(run, marks);
  });
}
