// A range's tiles, budgets, cancels and progress.
#include <atomic>
#include <stdexcept>

#include "primitives/step_kernels.hpp"
#include "support/checks.hpp"

namespace test {
namespace {

using usher::task_scope;

/// A range, and the record of its visits.
struct visited_range {
  visited_range(rig& on, u64 size)
      : where{on}, range{on.arbiter, size}, visits{on.arbiter, size}, ends{on.arbiter, 8} {}

  template <task_scope Scope>
  void run(visit_tiles<Scope> kernel) const {
    ends.fill(0);
    for (const usher::participant& p : where.participants) {
      kernel.range = range.ref(p);
      kernel.visits = visits.ref(p);
      kernel.ends = ends.ref(p);
      launch_team(p, kernel, {64, 1, kernel.shared_words * sizeof(u64)});
    }
    where.arbiter.wait();
  }

  [[nodiscard]] bool ended_with(errc end) const { return ends[static_cast<u64>(end)].load() != 0; }

  /// Whether just the indices from `first` up to `end` were visited, once each.
  [[nodiscard]] bool covers(u64 first, u64 end) const {
    std::vector<u32> expected(range.size());
    std::fill_n(expected.begin() + static_cast<std::ptrdiff_t>(first), end - first, 1);
    return visits.to_vector() == expected;
  }

  rig& where;
  usher::work_range range;
  usher::atomic_array<u32> visits;
  usher::atomic_array<u32> ends;
};

template <class Check>
void for_each_scope(Check check) {
  check(visit_tiles<task_scope::thread>{});
  check(visit_tiles<task_scope::warp>{});
  check(visit_tiles<task_scope::block>{});
}

TEST_CASE("each tile is visited once, by a whole warp or block, round after round") {
  rig rig;
  for (const u64 size : {u64{1}, u64{33}, u64{1000}, rig.sized(30'011, 300'007)}) {
    const visited_range work{rig, size};
    for_each_scope([&](auto kernel) {
      CAPTURE(size);
      work.run(kernel);
      CHECK(work.covers(0, size));
      CHECK(work.range.progress() == size);
      CHECK((work.ended_with(errc::finished) && !work.ended_with(errc::timed_out)));
      work.range.reset();
      work.visits.fill(0);
    });
  }
}

TEST_CASE("after each budget, exactly the indices below progress have been visited") {
  rig rig;
  const u64 size = rig.sized(3000, 100'000);
  for_each_scope([&](auto kernel) {
    const visited_range work{rig, size};
    work.range.resume_from(7);
    kernel.nanoseconds = 20'000;
    u64 slices = 0;
    for (u64 done = 7; done != size; ++slices) {
      kernel.budget = usher::duration::microseconds(static_cast<double>(slices % 8 * 200));
      work.run(kernel);
      REQUIRE(work.range.progress() > done);
      done = work.range.progress();
      REQUIRE(work.covers(7, done));
      REQUIRE((done == size || work.ended_with(errc::timed_out)));
    }
    CHECK(slices > 1);
  });
}

TEST_CASE("a cancel ends a range's round, and loses no index that was taken") {
  rig rig;
  for_each_scope([&](auto kernel) {
    const visited_range work{rig, 1'000'000};
    kernel.nanoseconds = 20'000;
    kernel.cancel_at = 500;
    work.run(kernel);
    const u64 done = work.range.progress();
    CHECK((done > 500 && done < work.range.size()));
    CHECK(work.covers(0, done));
    CHECK((work.ended_with(errc::cancelled) && !work.ended_with(errc::finished)));
    CHECK(work.range.for_each(1s, [](u64) { FAIL("an index after a cancel"); }) == errc::cancelled);

    work.range.resume_from(work.range.size() - 1);
    CHECK(work.range.for_each_chunk(1s, [](u64, u64) {}) == errc::finished);
    work.range.cancel();  // too late to change anything
    CHECK(work.range.for_each(1s, [](u64) {}) == errc::finished);
  });
}

TEST_CASE("a range resumes only from within itself") {
  usher::arbiter arbiter{rig_options()};
  const usher::work_range range{arbiter, 10, "pixels"};
  range.resume_from(10);
  CHECK(summary(error_from([&] { range.resume_from(11); })) ==
        summary(errc::out_of_range, "pixels", "host"));
  CHECK(range.progress() == 10);
}

TEST_CASE("a slow worker leaves the last tiles to a fast one, unless that has gone") {
  const bool fast_one_stays = GENERATE(true, false);
  until_prompt([&] {
    usher::arbiter arbiter{rig_options()};
    const usher::participant slow = arbiter.attach_cpu();
    const usher::work_range range{arbiter, 1000};
    std::atomic<u64> by_slow = 0;
    std::atomic<bool> near_end = false;
    slow.launch_team([&, tiles = range.ref(slow)](const usher::team&) {
      tiles.for_each<task_scope::block>([&](u64) {
        ++by_slow;
        await("the fast worker", [&] { return near_end.load(); });
      });
    });
    await("the first tile", [&] { return by_slow == 1; });
    // A budget of zero takes one index. The slow worker looks every eighth of its tile's time.
    const auto take_one = [&] { return range.for_each(0s, [](u64) {}); };
    while (range.progress() < 990) static_cast<void>(take_one());
    sleep_for(800ms);
    longest_lap laps;
    near_end = true;
    while (fast_one_stays && take_one() != errc::finished) {
      laps.mark();
      sleep_for(1ms);
    }
    const bool seemed_gone = fast_one_stays && laps.mark() >= 0.04;
    arbiter.wait();
    if (seemed_gone) return false;
    CHECK(by_slow == (fast_one_stays ? 1 : 11));
    return true;
  });
}

TEST_CASE("no tile that was fetched before an exception reaches the next round") {
  usher::arbiter arbiter{rig_options()};
  const usher::participant cpu = arbiter.attach_cpu();
  const usher::work_range range{arbiter, 10'000};
  std::vector<u64> visits(range.size());
  cpu.launch_team([&, tiles = range.ref(cpu)](const usher::team&) {
    try {
      tiles.for_each<task_scope::warp>([](u64 tile) {
        if (tile >= 100) throw std::logic_error{"on purpose"};
      });
    } catch (const std::logic_error&) {
      range.reset();
    }
    tiles.for_each<task_scope::warp>([&](u64 tile) { ++visits.at(tile); });
  });
  arbiter.wait();
  CHECK(count_other_than(visits, 1) == 0);
}

TEST_CASE("a team may have more than 48 KiB of shared memory, and too much is refused") {
  rig rig;
  const visited_range work{rig, 1000};
  visit_tiles<task_scope::block> kernel{};
  kernel.shared_words = (60 << 10) / sizeof(u64);
  work.run(kernel);
  CHECK(work.covers(0, 1000));
  kernel.shared_words = (rig[0].is_gpu() ? 1 << 19 : 1 << 21) / sizeof(u64);
  const usher::error refusal = error_from([&] { work.run(kernel); });
  CHECK(refusal.code() == errc::invalid_argument);
  CHECK(contains(refusal.what(), "shared memory"));
}

}  // namespace
}  // namespace test
