// Rounds that kernels and streams open, and taking out what is left of a queue.
#include <array>
#include <list>
#include <stdexcept>
#include <thread>

#include "primitives/colony.hpp"
#include "services/round_vote.hpp"
#include "support/checks.hpp"

namespace test {
namespace {

TEST_CASE("a team opens each round of a range, and a round that a budget cut short goes on") {
  rig rig;
  const usher::duration budget = GENERATE(as<usher::duration>{}, no_hurry, usher::duration{});
  // The GPU teams' first takes are just enough for the smaller one.
  const usher::work_range range{rig.arbiter, rig.sized(101, GENERATE(1501U, 5003U))};
  const usher::barrier meeting{rig.arbiter, rig.participants.size()};
  const usher::buffer<u64> cells{rig.arbiter, range.size()};
  for (const usher::participant& p : rig.participants)
    launch_team(p, step_range{range.ref(p), meeting.ref(p), cells.ref(p), 20, budget});
  rig.arbiter.wait();
  CHECK(count_other_than(cells, 20) == 0);
  CHECK(range.progress() == 0);
}

TEST_CASE("one call is a whole step over a range, in a loop and in a replayed graph") {
  rig rig;
  const usher::team_shape shape{GENERATE(64U, 45U), 1};
  u64 threads = 0;
  for (const usher::participant& p : rig.participants) threads += team_size(p, shape);
  // The first shares are more than the range, just all of it, or a part.
  const u64 size = GENERATE_COPY(u64{1}, threads - 1, threads, threads + 1, 7 * threads);
  const bool is_mixed = GENERATE(false, true);
  const usher::work_range range{rig.arbiter, size};
  const usher::barrier meeting{rig.arbiter, rig.participants.size()};
  const usher::buffer<u64> cells{rig.arbiter, size};
  std::list<usher::atomic<u64>> counts;
  std::vector<std::function<void()>> replays;
  replays.reserve(rig.participants.size());
  for (const usher::participant& p : rig.participants) {
    const step_range_at_once kernel{range.ref(p),
                                    meeting.ref(p),
                                    cells.ref(p),
                                    counts.emplace_back(rig.arbiter).ref(p),
                                    5,
                                    is_mixed && p.index() == 1};
    replays.push_back(captured(p, [=] { launch_team(p, kernel, shape); }));
  }
  for (int turn = 0; turn < 3; ++turn) {
    for (const std::function<void()>& replay : replays) replay();
  }
  rig.arbiter.wait();
  CHECK(count_other_than(cells, 15) == 0);
  CHECK(range.progress() == size);
}

TEST_CASE("a step's first shares start where an unfinished round stands, up to 2^63") {
  constexpr u64 size = u64{1} << 63;
  const u64 left = GENERATE(1U, 3U, 4U, 9U);
  usher::arbiter arbiter{rig_options()};
  const usher::work_range range{arbiter, size};
  const usher::barrier meeting{arbiter, 2};
  const usher::atomic_array<u32> visits{arbiter, left};
  const std::array teams{arbiter.attach_cpu(2), arbiter.attach_cpu(2)};
  range.resume_from(size - left);
  for (const usher::participant& p : teams) {
    p.launch_team(
        [ref = range.ref(p), at = meeting.ref(p), counts = visits.ref(p)](const usher::team& all) {
          ref.for_each(all, at, [&](u64 i) { counts[size - 1 - i].add(1); });
        });
  }
  arbiter.wait();
  CHECK(count_other_than(visits.to_vector(), 1) == 0);
}

TEST_CASE("a step over a range needs the participant's own ref to the barrier") {
  usher::arbiter arbiter{rig_options()};
  const usher::participant thread = arbiter.attach_cpu();
  const usher::work_range range{arbiter, 1};
  const usher::barrier meeting{arbiter, 1};
  thread.launch_team([&](const usher::team& all) {
    range.ref(thread).for_each(all, meeting.host_ref(), [](u64 /*index*/) {});
  });
  CHECK(error_from([&] { arbiter.wait(); }).code() == errc::wrong_participant);
  CHECK(range.progress() == 0);
}

TEST_CASE("a participant that fails with its first share breaks the range") {
  usher::arbiter arbiter{rig_options()};
  const usher::participant thread = arbiter.attach_cpu();
  const usher::work_range range{arbiter, 1};
  const usher::barrier meeting{arbiter, 1};
  thread.launch_team([&](const usher::team& all) {
    range.ref(thread).for_each(all, meeting.ref(thread),
                               [](u64) { throw std::range_error{"a cell"}; });
  });
  CHECK(contains(error_from([&] { arbiter.wait(); }).what(), "a cell"));
  CHECK(error_from([&] { static_cast<void>(range.progress()); }).code() == errc::peer_failed);
}

TEST_CASE("tasks push work for the next round, until a round has none") {
  rig rig;
  const usher::duration budget =
      GENERATE(as<usher::duration>{}, no_hurry, usher::duration::microseconds(500));
  const u32 send_to = GENERATE(~0U, 1U);
  const colony all{rig, 20};
  all.queue.push(std::vector<creature>(50, {0, 19, 4}));
  all.queue.close();
  all.run(~u64{0}, budget, send_to);
  CHECK(count_other_than(all.runs.to_vector(), 50 * tree_size(4)) == 0);

  // The host has kept count of the rounds.
  CHECK(all.queue.wait() == errc::finished);
  all.queue.reset();
  all.queue.push({0, 0, 0});
  all.queue.close();
  all.run();
  CHECK(all.runs[0].load() == 50 * tree_size(4) + 1);
}

TEST_CASE("a task for the next round waits for it, and a cancel drops it") {
  rig rig;
  const colony all{rig, 3};
  all.queue.push(std::vector<creature>(3000, {0, 2, 0}));
  all.queue.push_next(std::vector<creature>(5, {1, 0, 0}));
  all.queue.close();
  all.run();
  CHECK(all.runs.to_vector() == std::vector<u64>{3000, 0, 0});
  all.queue.reset();
  all.queue.close();
  all.run();
  CHECK(all.runs.to_vector() == std::vector<u64>{3000, 3005, 0});
  CHECK(all.queue.remaining().next_round.size() == 3000);

  all.queue.reset();
  all.queue.push_next(std::vector<creature>(5, {1, 0, 0}));
  all.queue.cancel();
  all.run(5);
  CHECK(all.runs.to_vector() == std::vector<u64>{3000, 3005, 0});
}

TEST_CASE("one cancel from the host stops a loop of rounds, wherever it lands") {
  rig rig;
  const colony all{rig, 1 << 20};
  for (u64 turn = 0; turn < 30; ++turn) {
    all.queue.push({0, (1 << 20) - 1, 0});
    all.queue.close();
    for (const usher::participant& p : rig.participants) launch_team(p, all.on(p, ~u64{0}));
    all.runs[3].wait(turn);
    all.queue.cancel();
    rig.arbiter.wait();
    all.queue.reset();
  }
  CHECK(all.runs[3].load() == 30);
  CHECK(all.runs[(1 << 20) - 1].load() == 0);
}

TEST_CASE("the parties of a meeting get one answer, even after a meeting that lost a party") {
  usher::detail::round_vote vote;
  u64 decisions = 0;
  const auto ask = [&](u64 barrier, u64 parties) {
    const auto decide = [&] { return usher::detail::reply{errc::ok, 0, ++decisions}; };
    return vote.ask(barrier << 32 | parties, decide).value;
  };
  CHECK(std::vector{ask(7, 2), ask(7, 2), ask(7, 2)} == std::vector<u64>{1, 1, 2});
  // The other party has failed, and a new pair meets at a new barrier.
  CHECK(std::vector{ask(8, 2), ask(8, 2), ask(8, 2)} == std::vector<u64>{3, 3, 4});
}

TEST_CASE("a task leaves more to the next round than an outbox holds, beside directed tasks") {
  rig rig;
  const u32 send_to = GENERATE(~0U, 1U);
  constexpr u32 seeds = 5;
  constexpr u32 litter = 700;
  const colony all{rig, 2};
  all.queue.push(std::vector<creature>(seeds, {0, 1, 2}));
  all.queue.close();
  for (const usher::participant& p : rig.participants) {
    step_queue kernel = all.on(p, 2, no_hurry, send_to);
    kernel.litter = litter;
    launch_team(p, kernel);
  }
  rig.arbiter.wait();
  CHECK(all.runs.to_vector() == std::vector{seeds * tree_size(2), tree_size(2) * seeds * litter});
}

TEST_CASE("a host thread that catches `full` from its outbox sends no task twice") {
  usher::arbiter arbiter{rig_options()};
  const usher::participant receiver = arbiter.attach_cpu();
  const usher::work_queue<int> queue{arbiter, {}, {.capacity = 100}};
  static_cast<void>(queue.ref(receiver));
  queue.push(0);
  queue.close();
  errc refusal = errc::ok;
  std::vector<errc> again;
  const auto overfill = [&](int /*task*/, const usher::worker<int>& worker) {
    worker.push_to(receiver.index(), 7);
    for (int i = 0; i < 1000 && refusal == errc::ok; ++i)
      refusal = error_from([&] { worker.push_next(i); }).code();
    // Each of these sends the outbox again.
    for (int i = 0; i < 3; ++i) again.push_back(error_from([&] { worker.push_next(i); }).code());
    CHECK(arbiter.snapshot().objects.front().depth == 1);
    worker.cancel();
  };
  CHECK(queue.drain(overfill) == errc::cancelled);
  CHECK(refusal == errc::full);
  CHECK(again == std::vector(3, errc::full));
}

TEST_CASE("what a task leaves to the next round is kept when a budget ends, past the capacity") {
  usher::arbiter arbiter{rig_options()};
  const usher::work_queue<int> queue{arbiter, {}, {.capacity = 10}};
  queue.push(0);
  queue.close();
  bool has_run = false;
  until_prompt([&] {
    const errc end = queue.drain_for(500ms, [&](int /*task*/, const usher::worker<int>& worker) {
      has_run = true;
      for (int i = 0; i < 20; ++i) worker.push_next(i);
      std::this_thread::sleep_for(500ms);
    });
    CHECK((end == errc::timed_out || end == errc::finished));
    return has_run;
  });
  CHECK(queue.remaining().next_round.size() == 20);
}

TEST_CASE("a search that fits the capacity still does when a budget interrupts it") {
  const bool is_interrupted = GENERATE(false, true);
  constexpr int children = 5000;  // fit a worker's stack, and are more than it takes at once
  usher::arbiter arbiter{rig_options()};
  const usher::work_queue<int> queue{arbiter, {}, {.capacity = 10}};
  queue.push(0);
  queue.close();
  int runs = 0;
  const auto search = [&](int /*task*/, const usher::worker<int>& worker) {
    if (runs == 0) {
      worker.push_n(children, [](int i) { return i; });
      if (is_interrupted) std::this_thread::sleep_for(100ms);
    }
    if (++runs % 1000 == 2) worker.push_next(0);
  };
  if (is_interrupted) {
    until_prompt([&] {
      REQUIRE(queue.drain_for(100ms, search) == errc::timed_out);
      return runs != 0;
    });
  }
  CHECK(queue.drain(search) == errc::finished);
  CHECK(runs == children + 1);
  CHECK(queue.remaining().next_round.size() == children / 1000);
}

TEST_CASE("tasks for the next round count against the capacity") {
  usher::arbiter arbiter{rig_options()};
  const usher::work_queue<int> queue{arbiter, {}, {.capacity = 10}};
  queue.push_next(std::vector<int>(10));
  CHECK(queue.try_push(1) == errc::full);
}

TEST_CASE("each replay of a captured step is a round") {
  rig rig;
  constexpr u64 steps = 30;
  const colony all{rig, steps};
  const usher::work_range range{rig.arbiter, 5003};
  const usher::atomic_array<u32> visits{rig.arbiter, range.size()};
  const usher::atomic_array<u32> ends{rig.arbiter, 8};
  all.queue.push(std::vector<creature>(40, {0, steps - 1, 2}));
  all.queue.close();
  std::vector<std::function<void()>> replays;
  replays.reserve(rig.participants.size());
  for (const usher::participant& p : rig.participants) {
    replays.push_back(captured(p, [&] {
      launch_team(p, visit_tiles<usher::task_scope::thread>{next_round(range, p, all.meeting),
                                                            visits.ref(p), ends.ref(p)});
      step_queue kernel = all.on(p);
      kernel.queue = next_round(all.queue, p, all.meeting);
      launch_team(p, kernel);
    }));
  }
  for (u64 step = 0; step < steps; ++step) {
    for (const std::function<void()>& replay : replays) replay();
  }
  rig.arbiter.wait();
  CHECK(count_other_than(visits.to_vector(), steps) == 0);
  CHECK(count_other_than(all.runs.to_vector(), 40 * tree_size(2)) == 0);
}

TEST_CASE("what is left of a queue goes into a new one, with other participants") {
  constexpr u32 depth = 9;
  usher::remaining_tasks<creature> left{std::vector<creature>(8, {0, 1, depth}), {}, {}};
  std::vector<u64> runs(2);
  u64 most_directed = 0;
  u64 most_deferred = 0;
  for (u32 attempt = 0; attempt < 4; ++attempt) {
    rig rig{attempt % 2 == 0 ? std::vector{2U, 1U, 1U} : std::vector{1U, 2U}};
    const colony all{rig, 2};
    all.queue.push(left.anywhere);
    for (const auto& [index, tasks] : left.directed) all.queue.push_to(0, tasks);
    all.queue.push_next(left.next_round);
    all.queue.close();
    if (attempt == 3) {
      all.run(2);
    } else {
      // Participant 1 never comes, so its tasks stay in the pipes and the pool.
      static_cast<void>(all.queue.ref(rig[1]));
      launch_team(rig[0], all.on(rig[0], 0, usher::duration::milliseconds(50), 1));
      rig.arbiter.wait();
    }
    left = all.queue.remaining();
    CHECK(all.queue.remaining().directed.size() == left.directed.size());
    for (u64 round = 0; round < 2; ++round) runs[round] += all.runs[round].load();
    if (left.directed.contains(1)) most_directed = std::max(most_directed, left.directed[1].size());
    most_deferred = std::max(most_deferred, left.next_round.size());
  }
  CHECK(count_other_than(runs, 8 * tree_size(depth)) == 0);
  CHECK((left.anywhere.empty() && left.directed.empty() && left.next_round.empty()));
  CHECK((most_directed != 0 && most_deferred != 0));
}

TEST_CASE("remaining copies tasks whole, and is refused while a worker is in the queue") {
  usher::arbiter arbiter{rig_options()};
  const usher::work_queue<std::array<u8, 3>> queue{arbiter, {}, {.pinned_bytes = 32 << 10}};
  std::vector<std::array<u8, 3>> tasks;
  tasks.reserve(50'000);
  for (u32 i = 0; i < 50'000; ++i)
    tasks.push_back({static_cast<u8>(i >> 8), static_cast<u8>(i), 7});
  queue.push(tasks);
  queue.close();
  std::vector copy = queue.remaining().anywhere;
  std::ranges::sort(copy);
  CHECK((copy == tasks));
  errc inside = errc::ok;
  queue.drain([&](const auto& /*task*/, auto& worker) {
    if (inside == errc::ok)
      inside = error_from([&] { static_cast<void>(queue.remaining()); }).code();
    worker.cancel();
  });
  CHECK(inside == errc::not_finished);
  CHECK(queue.remaining().anywhere.empty());
}

}  // namespace
}  // namespace test
