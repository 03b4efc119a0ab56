// Participants that differ: in number, size, speed and punctuality.
#include <ctime>

#include "primitives/tree_run.hpp"

namespace test {
namespace {

#if defined(USHER_TEST_SANITIZED)
constexpr double idle_share_of_a_core = 0.2;
#else
constexpr double idle_share_of_a_core = 0.02;
#endif

void check_trees(rig& rig, u32 size) {
  for (const u32 homes : {0U, static_cast<u32>(rig.participants.size())}) {
    const tree_run run{rig, {.size = homes == 0 ? size : size / 10, .homes = homes}};
    run.plant();
    run.launch_everywhere<drain_by_thread>();
    rig.arbiter.wait();
    CAPTURE(homes);
    CHECK(run.nodes_not_visited() == 0);
    CHECK(run.queue.stats().participants.size() == rig.participants.size());
  }
}

TEST_CASE("eight equal participants, or six of mixed sizes, share a tree exactly") {
  rig rig{GENERATE(std::vector<unsigned>(8, 1), std::vector<unsigned>{1, 4, 2, 1, 3, 2})};
  check_trees(rig, 100'000);
}

TEST_CASE("64 participants share a tree exactly, and a 65th is refused") {
  rig rig;
  while (rig.participants.size() < 64) rig.participants.push_back(rig.arbiter.attach_cpu());
  CHECK(rig[63].index() == 63);
  const usher::error refusal = error_from([&] { rig.arbiter.attach_cpu(); });
  CHECK(refusal.code() == errc::invalid_argument);
  CHECK(contains(refusal.what(), "64"));
  check_trees(rig, 20'000);
}

TEST_CASE("the others do the work of one that is 5 s late or absent, and the arbiter then rests") {
  rig rig{{2, 2, 2, 2}};
  const tree_run run{rig, {.size = 50'000}};
  const drain_by_thread late{run.refs(rig[0])};
  static_cast<void>(run.refs(rig[1]));
  run.plant();
  for (const std::size_t punctual : {2U, 3U}) {
    launch_team(rig[punctual], drain_by_thread{run.refs(rig[punctual])});
  }
  rig.arbiter.wait();
  CHECK(run.nodes_not_visited() == 0);

  // The whole process's time, which is at least the arbiter's.
  const std::clock_t before = std::clock();
  const stopwatch lull;
  sleep_for(5s);
  const double used = static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC;
  CHECK(used / lull.seconds() < idle_share_of_a_core);

  launch_team(rig[0], late);
  rig.arbiter.wait();
  CHECK(run.left_with(errc::finished) == run.threads() - team_size(rig[1]));
  CHECK(run.nodes_not_visited() == 0);
  CHECK(run.queue.stats().participants[0].tasks == 0);
}

TEST_CASE("participants at 1x, 3x and 15x beat an even split, and the fastest alone") {
  rig rig{{1, 1, 1}};
  constexpr u32 tasks = 1500;
  const std::vector<u64> nanoseconds_per_unit{400'000, 1'200'000, 6'000'000};
  for (const bool from_range : {false, true}) {
    const usher::work_queue<node> queue{rig.arbiter};
    const usher::work_range range{rig.arbiter, tasks};
    const usher::buffer<u64> units{rig.arbiter, 3};
    const usher::buffer<u64> busy{rig.arbiter, 3};
    queue.push(tree_run::nodes(0, tasks));
    queue.close();
    for (const usher::participant& p : rig.participants) {
      const unsigned i = p.index();
      launch_team(p, work_slowly{queue.ref(p), range.ref(p), from_range, nanoseconds_per_unit[i],
                                 units.ref(p).data() + i, busy.ref(p).data() + i});
    }
    rig.arbiter.wait();

    u64 all = 0;
    for (u32 id = 0; id < tasks; ++id) all += work_slowly::cost(id);
    CAPTURE(from_range, units[0], units[1], units[2]);
    REQUIRE(units[0] + units[1] + units[2] == all);
    REQUIRE(units[2] > 0);
    REQUIRE(units[1] > units[2]);
    REQUIRE(units[0] > units[2]);
    // Times come from what each was seen to need for a unit, so a loaded machine does not matter.
    const u64 longest = *std::ranges::max_element(busy);
    CHECK(longest < busy[2] / units[2] * (all / 3));
    CHECK(longest < busy[0] / units[0] * all);
  }
}

}  // namespace
}  // namespace test
