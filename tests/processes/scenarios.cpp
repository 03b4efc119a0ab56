#include "processes/scenarios.hpp"

#include <algorithm>
#include <atomic>
#include <optional>
#include <vector>

#include "processes/expect.hpp"

namespace usher::test {
namespace {

using std::uint32_t;
using std::uint64_t;

/// Runs `step` `times` times on the host thread and on each of the participant's two threads.
template <class Make>
void on_all_threads(const member& me, unsigned times, Make make_step) {
  const auto step = make_step(&me.cpu);
  me.cpu.launch(std::size_t{2} * times, [step](std::size_t) { step(); });
  const auto host_step = make_step(nullptr);
  for (unsigned i = 0; i < times; ++i) host_step();
  me.host.wait();
  me.meet();
}

void tickets_are_a_permutation(const member& me) {
  constexpr uint32_t first = 0U - 100;  // so that combined adds cross the wrap point
  constexpr std::size_t launched = 80;
  std::vector<uint32_t> mine(launched + 20);
  const atomic<uint32_t> next{me.host, first, "next"};
  const atomic_array<uint32_t> seen{me.host, mine.size() * me.count, 0, "seen"};
  me.meet();
  me.cpu.launch(launched,
                [&, ref = next.ref(me.cpu)](std::size_t i) { mine[i] = ref.fetch_add(1); });
  for (std::size_t i = launched; i < mine.size(); ++i) mine[i] = next.fetch_add(1);
  me.host.wait();
  me.cpu.launch(mine.size(),
                [&, ref = seen.ref(me.cpu)](std::size_t i) { ref[mine[i] - first].add(1); });
  me.host.wait();
  me.meet();
  expect(next.load() == static_cast<uint32_t>(first + seen.size()));
  if (me.rank == 0) expect(seen.to_vector() == std::vector<uint32_t>(seen.size(), 1));
}

void other_atomic_operations(const member& me) {
  const atomic<int> turn{me.host, 0, "turn"};
  const atomic<double> total{me.host, 0.5, "total"};
  const atomic_array<std::int64_t> cells{me.host, 3, -1, "cells"};
  const auto rank = static_cast<int>(me.rank);
  for (int seen = turn.load(); seen != rank;) seen = turn.wait(seen);
  int expected = rank;
  expect(turn.compare_exchange(expected, rank + 1));
  total.fetch_add(0.25);
  cells[0].fetch_max(rank);
  cells[1].fetch_and(~(std::int64_t{1} << rank));
  cells[2].add(10);
  me.meet();
  const std::int64_t count = me.count;
  expect(total.load() == 0.5 + 0.25 * me.count);
  expect(cells.to_vector() == std::vector{count - 1, -(std::int64_t{1} << count), 10 * count - 1});
  expect(turn.wait_for(static_cast<int>(count), 2ms) == errc::timed_out);
}

void locks_exclude(const member& me) {
  constexpr unsigned times = 5;
  const mutex lock{me.host, "lock"};
  const mutex_array locks{me.host, 9, "locks"};
  const atomic<uint32_t> guarded{me.host, 0, "guarded"};
  const buffer<uint32_t> plain{me.host, 1, object_name::per_machine("plain")};
  on_all_threads(me, times, [&](const participant* who) {
    return [&, mine = who != nullptr ? lock.ref(*who) : lock.host_ref()] {
      const lock_guard hold{mine};
      const uint32_t before = plain[0];
      guarded.store(guarded.load() + 1);
      plain[0] = before + 1;
    };
  });
  expect(guarded.load() == 3 * times * me.count);
  if (me.one_machine) expect(plain[0] == 3 * times * me.count);

  locks[me.rank].lock();
  me.meet();
  const mutex_ref taken = locks[(me.rank + 1) % me.count];
  expect(taken.try_lock() == errc::busy);
  expect(taken.try_lock_for(3ms) == errc::timed_out);
  me.meet();
  locks[me.rank].unlock();
}

/// Limits of about a trip make withdrawals cross grants.
void timed_waits_lose_nothing(const member& me) {
  const mutex lock{me.host, "timed lock"};
  const counting_semaphore permits{me.host, 2, "timed permits"};
  for (int i = 0; i < 25; ++i) {
    const std::chrono::microseconds limit{50 << i % 7};
    const status locked = lock.try_lock_for(limit);
    expect(!locked.failed());
    if (locked) lock.unlock();
    const status acquired = permits.try_acquire_for(limit);
    expect(!acquired.failed());
    if (acquired) permits.release();
  }
  expect(lock.try_lock_for(30s) == errc::ok);
  lock.unlock();
  me.meet();
  if (me.is_last()) {
    expect(permits.try_acquire_for(30s) && permits.try_acquire_for(30s));
    expect(permits.try_acquire_for(20ms) == errc::timed_out);
  }
}

void permits_bound_the_holders(const member& me) {
  const counting_semaphore permits{me.host, 2, "permits"};
  const atomic<int> inside{me.host, 0, "inside"};
  on_all_threads(me, 4, [&](const participant* who) {
    return [&, mine = who != nullptr ? permits.ref(*who) : permits.host_ref()] {
      mine.acquire();
      expect(inside.fetch_add(1) < 2);
      inside.fetch_sub(1);
      mine.release();
    };
  });
}

void barriers_reduce(const member& me) {
  const barrier step{me.host, uint64_t{2} * me.count, "step"};
  const uint32_t ranks = me.count * (me.count - 1) / 2;
  me.cpu.launch_team([&, ref = step.ref(me.cpu)](const team& all) {
    for (uint32_t phase = 0; phase < 8; ++phase) {
      expect(ref.arrive_and_reduce(all, phase, reduction::sum) == 2 * phase * me.count + ranks);
    }
  });
  for (uint32_t phase = 0; phase < 8; ++phase) {
    expect(step.arrive_and_reduce(me.rank, reduction::sum) == 2 * phase * me.count + ranks);
  }
  me.host.wait();
  expect(me.meeting.arrive_and_reduce(1.5 - me.rank, reduction::min) == 2.5 - me.count);
}

void ranges_cover_each_index_once(const member& me) {
  const work_range range{me.host, 1000, "range"};
  const atomic_array<uint32_t> visits{me.host, range.size(), 0, "visits"};
  for (uint32_t pass = 1; pass <= 2; ++pass) {
    me.cpu.launch_team([ref = range.ref(me.cpu), tally = visits.ref(me.cpu)](const team&) {
      ref.for_each([&](uint64_t i) { tally[i].add(1); });
    });
    range.for_each([&](uint64_t i) { visits[i].add(1); });
    me.host.wait();
    me.meet();
    if (me.rank == 0) {
      expect(visits.to_vector() == std::vector<uint32_t>(range.size(), pass));
      range.reset();
    }
    me.meet();
  }
}

/// The teams' first shares are all of the smaller range, and a part of the larger.
void teams_step_through_ranges(const member& me) {
  constexpr uint32_t steps = 20;
  const barrier meeting{me.host, me.count, "steps"};
  for (const uint64_t size : {2U, 100U}) {
    const work_range range{me.host, size, "step-" + std::to_string(size)};
    const atomic_array<uint32_t> visits{me.host, size, 0, "step-visits-" + std::to_string(size)};
    me.cpu.launch_team([ref = range.ref(me.cpu), at = meeting.ref(me.cpu),
                        counts = visits.ref(me.cpu)](const team& all) {
      for (uint32_t step = 0; step < steps; ++step)
        ref.for_each(all, at, [&](uint64_t i) { counts[i].add(1); });
    });
    me.host.wait();
    me.meet();
    expect(visits.to_vector() == std::vector<uint32_t>(size, steps));
  }
}

/// Task `n` has the children `2n` and `2n + 1`. Whoever seeds runs nothing, so the work must
/// travel.
void search_a_tree(const member& me, const work_queue<uint32_t>& queue, unsigned seeder) {
  constexpr uint64_t end = 1 << 13;
  std::atomic<uint64_t> tasks = 0;
  std::atomic<uint64_t> squares = 0;
  const auto visit = [&](uint32_t n, const auto& worker) {
    ++tasks;
    squares += uint64_t{n} * n;
    if (n < end / 2) worker.push_n(2, [n](int i) { return 2 * n + static_cast<uint32_t>(i); });
  };
  if (me.rank == seeder) {
    queue.push(1);
    queue.close();
    expect(queue.wait() == errc::finished);
  } else {
    me.cpu.launch_team(
        [&, ref = queue.ref(me.cpu)](const team&) { expect(ref.drain(visit) == errc::finished); });
    expect(queue.drain(visit) == errc::finished);
    me.host.wait();
  }
  expect(me.sum(tasks) == end - 1);
  expect(me.sum(squares) == (end - 1) * end * (2 * end - 1) / 6);
}

void cancel_endless_work(const member& me, const work_queue<uint32_t>& queue) {
  queue.push(0);
  me.meet();
  me.cpu.launch_team([ref = queue.ref(me.cpu)](const team&) {
    const errc outcome = ref.drain([](uint32_t n, const auto& worker) {
      std::this_thread::sleep_for(100us);
      worker.push(n + 1);
    });
    expect(outcome == errc::cancelled);
  });
  me.meet();
  if (me.is_last()) queue.cancel();
  me.host.wait();
  me.meet();
}

void directed_task_reaches_its_participant(const member& me, const work_queue<uint32_t>& queue) {
  queue.push_to(me.cpu.index(), me.rank);
  me.meet();
  if (me.rank == 0) queue.close();
  std::atomic<unsigned> tasks = 0;
  me.cpu.launch_team([&, ref = queue.ref(me.cpu)](const team&) {
    ref.drain([&](uint32_t rank, const auto&) {
      expect(rank == me.rank);
      ++tasks;
    });
  });
  me.host.wait();
  expect(tasks == 1);
  me.meet();
}

void queues_run_round_after_round(const member& me) {
  work_queue<uint32_t> queue{me.host, "queue"};
  me.meet();
  for (unsigned round = 0; round < 5; ++round) {
    if (round == 1) {
      cancel_endless_work(me, queue);
    } else if (round == 3) {
      directed_task_reaches_its_participant(me, queue);
    } else {
      search_a_tree(me, queue, (round / 2 + me.count - 1) % me.count);
    }
    queue.reset();
  }
}

void mismatches_are_refused(const member& me) {
  std::optional<atomic_array<uint32_t>> first;
  std::optional<work_queue<float>> tasks;
  if (me.rank == 0) {
    first.emplace(me.host, 4, 7, "agreed");
    tasks.emplace(me.host, "agreed tasks");
  }
  me.meet();
  if (me.is_last()) {
    const auto refused = [](const char* why, auto open) {
      expect_error(errc::mismatch, open, why);
    };
    refused("element type", [&] { return atomic_array<float>{me.host, 4, 0, "agreed"}; });
    refused("size is 4, not 5", [&] { return atomic_array<uint32_t>{me.host, 5, 0, "agreed"}; });
    refused("another reduction", [&] { return tally<float>{me.host, 2, reduction::max, "least"}; });
    refused("exists as atomic_array", [&] { return mutex{me.host, "agreed"}; });
    refused("element type", [&] { return work_queue<int>{me.host, "agreed tasks"}; });
  }
  me.meet();
  first.reset();
  const atomic_array<uint32_t> agreed{me.host, 4, 99, "agreed"};
  expect(agreed[3].load() == 7, "the first construction gives the initial value");
  const atomic<int> unnamed{me.host};
  expect(unnamed.fetch_add(1) == 0, "an unnamed object is private");
}

}  // namespace

void use_every_primitive(const member& me) {
  for (const auto scenario :
       {tickets_are_a_permutation, other_atomic_operations, locks_exclude, timed_waits_lose_nothing,
        permits_bound_the_holders, barriers_reduce, ranges_cover_each_index_once,
        teams_step_through_ranges, queues_run_round_after_round, move_data_every_way,
        mismatches_are_refused}) {
    scenario(me);
    me.meet();
  }
}

}  // namespace usher::test
