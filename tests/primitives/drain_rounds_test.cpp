// A team that stays in a queue from round to round.
#include <atomic>
#include <stdexcept>

#include "primitives/colony.hpp"
#include "support/checks.hpp"

namespace test {
namespace {

using usher::task_scope;

struct settled_colony : colony {
  settled_colony(rig& on, u64 rounds) : colony{on, rounds} {}

  template <task_scope Scope = task_scope::thread>
  [[nodiscard]] auto kernel_for(const usher::participant& p) const {
    // NOLINTNEXTLINE(modernize-avoid-c-style-cast): it takes the substituted `Scope` for one
    return drain_steps<Scope>{.queue = queue.ref(p),
                              .meeting = meeting.ref(p),
                              .runs = runs.ref(p),
                              .ends = ends.ref(p),
                              .steps = steps.ref(p),
                              .gate = gate.ref(p)};
  }

  void seed(std::size_t count, creature one) const {
    queue.push(std::vector<creature>(count, one));
    queue.close();
  }

  /// `adjust` gets each kernel, and its participant's index.
  template <task_scope Scope = task_scope::thread, class Adjust>
  void start(Adjust adjust) const {
    ends.fill(0);
    for (const usher::participant& p : where.participants) {
      auto kernel = kernel_for<Scope>(p);
      adjust(kernel, p.index());
      launch_team(p, kernel);
    }
  }

  /// Participant 0 does `act` after round 2.
  template <task_scope Scope = task_scope::thread>
  void start_with(interlude act) const {
    start<Scope>([act](auto& kernel, unsigned index) {
      kernel.act = index == 0 ? act : interlude::none;
      kernel.act_after = 2;
    });
  }

  /// Waits for the teams, and says whether every thread of every one got this result.
  [[nodiscard]] bool all_return(errc end) const {
    where.arbiter.wait();
    u64 threads = 0;
    for (const usher::participant& p : where.participants) threads += team_size(p);
    return ends[static_cast<u64>(end)].load() == threads;
  }

  usher::atomic_array<u32> ends{where.arbiter, 16};
  usher::atomic<u64> steps{where.arbiter};
  usher::buffer<u64> gate{where.arbiter, 2};
};

template <class Check>
void in_each_scope(Check check) {
  SECTION("by thread") { check.template operator()<task_scope::thread>(); }
  SECTION("by warp") { check.template operator()<task_scope::warp>(); }
  SECTION("by block") { check.template operator()<task_scope::block>(); }
}

TEST_CASE("drain_rounds runs each task in its own round, until a round has none") {
  const u32 send_to = GENERATE(~0U, 1U);
  const u32 depth = GENERATE(0U, 3U);
  in_each_scope([&]<task_scope Scope>() {
    rig rig;
    const settled_colony all{rig, 40};
    all.seed(300, {0, 39, depth});
    all.start<Scope>([&](auto& kernel, unsigned) { kernel.send_to = send_to; });
    CHECK(all.all_return(errc::finished));
    CHECK(count_other_than(all.runs.to_vector(), 300 * tree_size(depth)) == 0);
    CHECK(all.steps.load() == 40 * rig.participants.size());
    u64 counted = 0;
    for (const auto& row : all.queue.stats().participants) counted += row.tasks;
    CHECK(counted == 40 * 300 * tree_size(depth));
  });
}

TEST_CASE("rounds that outgrow the workers' outboxes lose nothing") {
  rig rig;
  const settled_colony all{rig, 6};
  all.seed(3, {0, 5, 0});
  all.start([](auto& kernel, unsigned) { kernel.litter = 7; });
  CHECK(all.all_return(errc::finished));
  CHECK(all.runs.to_vector() == std::vector<u64>{3, 21, 147, 1029, 7203, 50'421});
}

TEST_CASE("one thread stops all teams, and their tasks wait for a later call") {
  in_each_scope([]<task_scope Scope>() {
    rig rig;
    const settled_colony all{rig, 5};
    all.seed(100, {0, 4, 0});
    all.start_with<Scope>(interlude::stop);
    CHECK(all.all_return(errc::ok));
    CHECK(all.runs.to_vector() == std::vector<u64>{100, 100, 100, 0, 0});
    CHECK(all.queue.remaining().anywhere.size() == 100);

    all.start<Scope>([](auto& kernel, unsigned) { kernel.first_born = 3; });
    CHECK(all.all_return(errc::finished));
    CHECK(count_other_than(all.runs.to_vector(), 100) == 0);
    CHECK(all.steps.load() == 5 * rig.participants.size());
  });
}

TEST_CASE("a cancel between rounds drops the tasks that workers carry") {
  in_each_scope([]<task_scope Scope>() {
    rig rig;
    const settled_colony all{rig, 5};
    all.seed(100, {0, 4, 0});
    all.start_with<Scope>(interlude::cancel);
    CHECK(all.all_return(errc::cancelled));
    CHECK(all.runs.to_vector() == std::vector<u64>{100, 100, 100, 0, 0});
    CHECK(all.queue.remaining().anywhere.empty());
    CHECK(all.queue.wait() == errc::finished);
  });
}

TEST_CASE("every thread in drain_rounds hears of a cancel from the host, wherever it lands") {
  rig rig;
  const settled_colony all{rig, 1 << 20};
  for (u64 turn = 0; turn < 30; ++turn) {
    all.seed(70, {0, (1 << 20) - 1, 1});
    const u64 before = all.steps.load();
    all.start_with(interlude::none);
    if (turn % 5 != 0) all.steps.wait(before);
    all.queue.cancel();
    // Once all are in the call, a reset waits for them to leave.
    const bool resets_early = turn % 5 == 1;
    if (resets_early) all.queue.reset();
    REQUIRE(all.all_return(errc::cancelled));
    if (!resets_early) all.queue.reset();
  }
}

TEST_CASE("the host cannot pass over the tasks that workers carry") {
  usher::arbiter_options options = rig_options();
  options.stall_limit = 1s;
  rig rig{{2}, options};
  const settled_colony all{rig, 5};
  all.seed(20, {0, 4, 0});
  all.start_with(interlude::pause);
  await("the pause", [&] { return peek(all.gate[0]) != 0; });
  CHECK(error_from([&] { all.queue.reset(); }).code() == errc::not_finished);
  CHECK(error_from([&] { static_cast<void>(all.queue.remaining()); }).code() == errc::not_finished);
  sleep_for(1500ms);  // a long `after_round` is no stall
  poke(all.gate[1], 1);
  CHECK(all.all_return(errc::finished));
  CHECK(count_other_than(all.runs.to_vector(), 20) == 0);
}

TEST_CASE("a participant that fails between rounds breaks the queue") {
  rig rig;
  const settled_colony all{rig, 5};
  all.seed(100, {0, 4, 0});
  all.start_with(interlude::fail);
  const usher::error cause = error_from([&] { rig.arbiter.wait(); });
  CHECK(cause.code() == errc::out_of_range);
  CHECK(cause.participant() == rig[0].name());
  CHECK(error_from([&] { static_cast<void>(all.queue.remaining()); }).code() == errc::peer_failed);
}

TEST_CASE("a party may use drain and next_round while the others use drain_rounds") {
  rig rig;
  const settled_colony all{rig, 30};
  all.seed(200, {0, 29, 1});
  const bool stops = GENERATE(false, true);
  auto first = all.kernel_for(rig[0]);
  first.act = stops ? interlude::stop : interlude::none;
  first.act_after = 28;
  launch_team(rig[0], first);
  launch_team(rig[1], all.kernel_for(rig[1]));
  // drain_rounds begins with a meeting.
  step_queue plain = all.on(rig[2], ~u64{0});
  plain.queue = next_round(all.queue, rig[2], all.meeting);
  launch_team(rig[2], plain);
  rig.arbiter.wait();
  CHECK(count_other_than(all.runs.to_vector(), 200 * tree_size(1)) == (stops ? 1 : 0));
  CHECK(all.queue.remaining().anywhere.size() == (stops ? 200 : 0));
}

TEST_CASE("an exception that leaves drain_rounds fails the participant, even if it is caught") {
  usher::arbiter arbiter{rig_options()};
  const usher::participant threads = arbiter.attach_cpu(2);
  const usher::work_queue<int> queue{arbiter};
  const usher::barrier meeting{arbiter, 1};
  queue.push(0);
  queue.close();
  std::atomic<bool> caught = false;
  threads.launch_team([&](const usher::team& all) {
    try {
      queue.ref(threads).drain_rounds(
          all, meeting.ref(threads), [](int task, auto& worker) { worker.push_next(task); },
          [&] { return all.rank() == 0 ? throw std::range_error{"a step"} : true; });
    } catch (const std::range_error&) {
      caught = true;
    }
  });
  CHECK(error_from([&] { arbiter.wait(); }).code() == errc::peer_failed);
  CHECK(caught);
}

TEST_CASE("a team may meet at a barrier of another arbiter's") {
  usher::arbiter arbiter{rig_options()};
  usher::arbiter other{rig_options()};
  const usher::participant thread = arbiter.attach_cpu(1);
  const usher::work_queue<int> queue{arbiter};
  const usher::barrier meeting{other, 1};
  const usher::barrier_ref elsewhere = meeting.ref(other.attach_cpu(1));
  queue.push(500);
  queue.close();
  int runs = 0;
  const auto count_down = [&](int left, auto& worker) {
    ++runs;
    if (left != 1) worker.push_next(left - 1);
  };
  thread.launch_team([&](const usher::team& all) {
    queue.ref(thread).drain_rounds(all, elsewhere, count_down, [] { return true; });
  });
  arbiter.wait();
  CHECK(runs == 500);
}

TEST_CASE("a team that fills its participant can drain another queue between rounds") {
  rig rig{{2}};
  const settled_colony all{rig, 10};
  const usher::work_queue<creature> side{rig.arbiter};
  side.push({9, 0, 8});
  side.close();
  all.seed(5000, {0, 8, 0});
  launch_team(rig[0],
              drain_between{all.queue.ref(rig[0]), side.ref(rig[0]), all.meeting.ref(rig[0]),
                            all.runs.ref(rig[0])},
              {1024, 1});
  rig.arbiter.wait();
  std::vector<u64> expected(9, 5000);
  expected.push_back(tree_size(8));
  CHECK(all.runs.to_vector() == expected);
}

TEST_CASE("each replay of a captured drain_rounds finds the present round") {
  rig rig;
  const settled_colony all{rig, 1};
  all.seed(50, {0, 0, 2});
  std::vector<std::function<void()>> replays;
  replays.reserve(rig.participants.size());
  for (const usher::participant& p : rig.participants)
    replays.push_back(captured(p, [p, kernel = all.kernel_for(p)] { launch_team(p, kernel); }));
  for (u64 turn = 1; turn <= 3; ++turn) {
    for (const std::function<void()>& replay : replays) replay();
    rig.arbiter.wait();
    CHECK(all.runs[0].load() == turn * 50 * tree_size(2));
    all.queue.reset();
    all.seed(50, {0, 0, 2});
  }
}

}  // namespace
}  // namespace test
