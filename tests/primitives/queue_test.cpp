// `drain`, and the rounds of a queue.
#include "primitives/tree_run.hpp"

namespace test {
namespace {

using stats = usher::participant_stats;

template <usher::task_scope Scope>
void check_scope(rig& rig, u64 size) {
  for (const u32 homes : {0U, 3U}) {
    const tree_run run{rig,
                       {.size = static_cast<u32>(homes == 0 ? size : size / 8), .homes = homes}};
    run.plant();
    run.launch_everywhere<drain_tree<Scope>>();
    CHECK(run.queue.wait() == errc::finished);
    rig.arbiter.wait();
    CAPTURE(Scope, homes);
    CHECK(run.nodes_not_visited() == 0);
    CHECK(run.left_with(errc::finished) == run.threads());
    CHECK(run.total(&stats::tasks) == run.shape.size);
    if (homes != 0) CHECK(run.total(&stats::stolen) == 0);
  }
}

TEST_CASE("each task runs once, by thread, warp or block; what is pushed to one place runs there") {
  rig rig;
  check_scope<usher::task_scope::thread>(rig, rig.sized(200'000, 2'000'000));
  check_scope<usher::task_scope::warp>(rig, rig.sized(40'000, 200'000));
  check_scope<usher::task_scope::block>(rig, rig.sized(40'000, 200'000));
}

template <std::size_t Bytes>
void check_task_size(rig& rig) {
  const auto top = static_cast<u32>(rig.sized(11, 14));
  constexpr u32 roots = 5;
  const usher::work_queue<parcel<Bytes>> queue{rig.arbiter};
  const usher::atomic_array<u64> by_height{rig.arbiter, top + 1};
  std::vector<parcel<Bytes>> seeds;
  seeds.reserve(roots);
  for (u32 i = 0; i < roots; ++i) seeds.push_back(parcel<Bytes>::make(top, i));
  queue.push(seeds);
  queue.close();
  for (const usher::participant& p : rig.participants) {
    launch_team(p, split_parcels<Bytes>{queue.ref(p), by_height.ref(p)});
  }
  rig.arbiter.wait();
  std::vector<u64> expected;
  for (u32 height = 0; height <= top; ++height) expected.push_back(u64{roots} << (top - height));
  CAPTURE(Bytes);
  CHECK(by_height.to_vector() == expected);
}

TEST_CASE("tasks of 1 to 256 bytes arrive intact") {
  rig rig;
  check_task_size<1>(rig);
  check_task_size<7>(rig);
  check_task_size<33>(rig);
  check_task_size<256>(rig);
}

TEST_CASE("tasks spill through every tier when the pools are tiny") {
  usher::arbiter_options options = rig_options();
  options.local_bytes = 1U << 20;
  rig rig{{4, 2, 2}, options};
  constexpr u32 size = 200'000;
  constexpr usher::work_queue_options tiny{.pinned_bytes = 32U << 10};
  for (const bool by_host : {false, true}) {
    const tree_run run{rig, {.size = size, .fanout = by_host ? 0 : size, .gated = !by_host}, tiny};
    run.queue.push(tree_run::nodes(0, by_host ? size : 1));
    run.queue.close();
    run.launch_everywhere<drain_by_thread>();
    rig.arbiter.wait();
    CAPTURE(by_host);
    CHECK(run.nodes_not_visited() == 0);
    CHECK(run.queue.stats().peak_pool_bytes > tiny.pinned_bytes);
    CHECK(run.total(&stats::peak_bytes) > 0);
  }
}

TEST_CASE("work that starts on one participant is stolen by every other, and by host threads") {
  // One that comes too late for all of it gets none, and then the run is made again.
  until_prompt([] {
    rig rig;
    const tree_run run{
        rig, {.size = static_cast<u32>(rig.sized(100'000, 1'000'000)), .pause = 2'000'000}};
    run.plant();
    run.launch_everywhere<drain_by_thread>();
    CHECK(run.drain_on_host() == errc::finished);
    rig.arbiter.wait();
    CHECK(run.nodes_not_visited() == 0);
    CHECK(run.total(&stats::tasks) == run.shape.size);

    names listed;
    u64 thieves = 0;
    for (const stats& row : run.queue.stats().participants) {
      if (row.tasks > 0) listed.push_back(row.name);
      thieves += row.stolen > 0 ? 1 : 0;
    }
    return thieves >= 3 && listed == names{rig[0].name(), rig[1].name(), rig[2].name(), "host"};
  });
}

TEST_CASE("workers that leave on a budget and are launched again run each task once") {
  rig rig;
  for (const u32 homes : {0U, 3U}) {
    const auto size = static_cast<u32>(rig.sized(20'000, homes == 0 ? 200'000 : 20'000));
    const tree_run run{rig, {.size = size, .homes = homes, .pause = 1'000'000}};
    run.plant();
    u64 launches = 0;
    with_random_pauses(rig.arbiter, [&] {
      for (; run.left_with(errc::finished) == 0; ++launches) {
        run.launch_everywhere<drain_tree_for>(usher::duration{2ms});
        rig.arbiter.wait();
        // Everything is handed back, so no participant is listed as having tasks.
        CHECK(rig.state_of("queue").holders.empty());
      }
    });
    CAPTURE(homes);
    CHECK(launches > 1);
    CHECK(run.left_with(errc::timed_out) + run.left_with(errc::finished) ==
          launches * run.threads());
    CHECK(run.nodes_not_visited() == 0);
    CHECK(run.total(&stats::tasks) == size);
  }
}

TEST_CASE("a task cancels the round for everybody, and the next round starts clean") {
  rig rig;
  tree_run run{rig, {.size = 1'000'000, .goal = 0}};
  run.shape.pause = 1'000'000;
  run.plant();
  run.launch_everywhere<drain_by_thread>();
  CHECK(run.queue.wait() == errc::cancelled);
  rig.arbiter.wait();
  CHECK(run.left_with(errc::cancelled) == run.threads());
  const std::vector<u32> before = run.visits.to_vector();
  CHECK(before[0] == one_visit);
  CHECK(*std::ranges::max_element(before) == one_visit);
  CHECK(std::ranges::count(before, 0U) > 0);

  run.queue.reset();
  run.shape = {.size = 1000};
  run.plant();
  run.launch_everywhere<drain_by_thread>();
  rig.arbiter.wait();
  std::vector<u32> added = run.visits.to_vector();
  for (u32 id = 0; id < added.size(); ++id) added[id] -= before[id] + (id < 1000 ? one_visit : 0);
  CHECK(count_other_than(added, 0) == 0);
}

TEST_CASE("the host cancels a round in full flow, and may reset at once") {
  rig rig;
  tree_run run{rig, {.size = 4'000'000, .pause = 5'000'000}};
  run.plant();
  run.launch_everywhere<drain_by_thread>();
  await("the work to start", [&] { return run.visits[4].load() != 0; });
  run.queue.cancel();
  run.queue.reset();
  rig.arbiter.wait();
  CHECK(run.left_with(errc::cancelled) + run.left_with(errc::finished) == run.threads());
  CHECK(run.total(&stats::tasks) < run.shape.size);
  CHECK(rig.state_of("queue").depth == 0);
  CHECK(run.queue.try_push({0}).code() == errc::ok);
}

TEST_CASE("a queue serves round after round, and a late ref stays out of the next") {
  rig rig;
  constexpr u64 rounds = 20;
  tree_run run{rig, {.size = 3000}};
  tree_refs late{};
  for (u64 round = 0; round < rounds; ++round) {
    run.plant();
    if (round != 0) {
      launch_team(rig[0], drain_by_thread{late});
      launch_team(rig[0], consume_tree{late, false});
      rig.arbiter.wait();
      REQUIRE(run.nodes_not_visited(round) == 0);
    }
    late = run.refs(rig[0]);
    run.launch_everywhere<drain_by_thread>();
    // The next round is seeded while this one's workers may still be on their way out.
    REQUIRE(run.queue.wait() == errc::finished);
    run.queue.reset();
  }
  rig.arbiter.wait();
  CHECK(run.nodes_not_visited(rounds) == 0);
  CHECK(run.total(&stats::tasks) == rounds * run.shape.size);
}

TEST_CASE("workers wait on an open queue for the host's pushes, and an empty round finishes") {
  rig rig;
  tree_run run{rig, {.size = 300, .fanout = 0, .homes = 3}};
  run.launch_everywhere<drain_by_thread>();
  rig.await_waiters("queue", rig.participants.size());
  host_threads hosts{3, [&](unsigned home) {
                       for (u32 id = home; id < 300; id += 3) run.queue.push_to(home, {id});
                     }};
  hosts.join();
  await("the tasks", [&] { return run.nodes_not_visited() == 0; });
  CHECK(run.left_with(errc::finished) == 0);
  run.queue.close();
  rig.arbiter.wait();

  run.queue.reset();
  run.queue.close();
  run.launch_everywhere<drain_by_thread>();
  rig.arbiter.wait();
  CHECK(run.left_with(errc::finished) == 2 * run.threads());
}

}  // namespace
}  // namespace test
