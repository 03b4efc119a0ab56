// What is true after a failure: its cause, its locks, its adds, and work that is sent to it.
#include <atomic>
#include <cstring>
#include <future>

#include "faults/expect.hpp"

namespace test {
namespace {

/// Holds an exception's unwinding up until `waiter_has_failed`, after the guard inside it has gone.
struct slow_unwinding {
  const std::atomic<bool>& waiter_has_failed;
  // NOLINTNEXTLINE(bugprone-exception-escape): only a test that hangs would throw.
  ~slow_unwinding() {
    await("the waiter's failure", [this] { return waiter_has_failed.load(); });
  }
};

void note_failure_of(std::atomic<bool>& failed, const std::function<void()>& body) {
  try {
    body();
  } catch (const usher::error&) {
    failed = true;
    throw;
  }
}

TEST_CASE("a task's exception is the cause, though a thread that waited for it fails first") {
  const std::string object = GENERATE("lock", "queue");
  CAPTURE(object);
  rig rig{{2}};
  const usher::mutex lock{rig.arbiter, "lock"};
  const usher::work_queue<int> queue{rig.arbiter, "queue"};
  queue.push(1);
  std::atomic<bool> inside = false;
  std::atomic<bool> failed = false;
  const auto within = [&, m = lock.ref(rig[0]),
                       q = queue.ref(rig[0])](const std::function<void()>& section) {
    if (object == "queue") {
      q.drain([&](int /*task*/, usher::worker<int>& /*worker*/) { section(); });
    } else {
      const usher::lock_guard guard{m};
      section();
    }
  };
  rig[0].launch_team([&](const usher::team& all) {
    if (all.rank() == 1) {
      await("the first thread", [&] { return inside.load(); });
      note_failure_of(failed, [&] { within([] {}); });
      return;
    }
    const slow_unwinding slow{failed};
    within([&] {
      inside = true;
      throw std::runtime_error{"boom"};
    });
  });
  await_idle(rig.participants);
  const usher::error thrown = error_from([&] { rig.arbiter.wait(); });
  CHECK(thrown.code() == errc::kernel_fault);
  CHECK(thrown.detail() == "boom");
}

TEST_CASE("a lock is not recovered while a thread of the failed participant is inside it") {
  rig rig{{2}};
  const usher::mutex_array locks{rig.arbiter, 4, "locks"};
  std::atomic<bool> inside = false;
  std::atomic<bool> may_leave = false;
  rig[0].launch_team([&, mine = locks.ref(rig[0])](const usher::team& all) {
    if (all.rank() == 1) {
      await("the holder", [&] { return inside.load(); });
      throw std::runtime_error{"boom"};
    }
    const usher::lock_guard guard{mine[2]};
    inside = true;
    await("leave to go", [&] { return may_leave.load(); });
    inside = false;
  });
  await("the holder", [&] { return inside.load(); });
  CHECK(locks[2].try_lock_for(60s).code() == errc::owner_died);

  auto found_inside = std::async(std::launch::async, [&] {
    locks.recover(2);
    const usher::lock_guard guard{locks[2]};
    return inside.load();
  });
  CHECK(found_inside.wait_for(300ms) == std::future_status::timeout);
  may_leave = true;
  CHECK(!found_inside.get());
  CHECK(error_from([&] { rig.arbiter.wait(); }).detail() == "boom");
}

TEST_CASE(
    "a task of the failed participant cannot recover its lock, and does not wait for itself") {
  rig rig{{1}};
  const usher::mutex lock{rig.arbiter, "lock"};
  const usher::buffer<int> word{rig.arbiter, 1, "word"};
  errc outcome = errc::ok;
  rig[0].launch(1, [&, mine = lock.ref(rig[0]), words = word.ref(rig[0])](std::size_t) {
    mine.lock();
    error_from([&] { words[1] = 0; });
    await("the lock's death", [&] { return lock.try_lock() == errc::owner_died; });
    outcome = error_from([&] { lock.recover(); }).code();
  });
  await_idle(rig.participants);
  CHECK(error_from([&] { rig.arbiter.wait(); }).code() == errc::out_of_range);
  CHECK(outcome == errc::out_of_range);
}

TEST_CASE("a task for a participant that has failed is refused, by a queue of any age") {
  rig rig;
  stage stage{rig.arbiter};
  stage.play(rig[0], {act::fail});
  CHECK(error_of_wait(rig).code() == errc::out_of_range);

  const usher::work_queue<int> queue{rig.arbiter, "younger"};
  const usher::error refused = error_from([&] { queue.push_to(rig[0].index(), 7); });
  CHECK(refused.code() == errc::peer_failed);
  (void)queue.ref(rig[0]);
  CHECK(error_from([&] { queue.push_to(rig[0].index(), 7); }).code() == errc::peer_failed);
  CHECK(error_from([&] { stage.queue.push_to(rig[0].index(), chore::nothing); }).code() ==
        errc::peer_failed);
  queue.close();
  CHECK(queue.wait() == errc::finished);
}

/// Claims the next line of a CPU participant's ring, as a thread that is preempted in `add` has.
void leave_gap_in_ring(const usher::atomic_array_ref<u64>& cells) {
  usher::detail::port to{};
  std::memcpy(&to, &cells, sizeof to);
  usher::detail::fetch_add(&to.self->ring_next, 1U);
}

TEST_CASE("every add that has returned is counted, behind a line that is claimed and not written") {
  const bool fails = GENERATE(false, true);
  CAPTURE(fails);
  rig rig{{1}};
  const usher::atomic_array<u64> cells{rig.arbiter, 1};
  leave_gap_in_ring(cells.ref(rig[0]));
  for (u64 round = 1; round <= 3; ++round) {
    rig[0].launch(1, [=, mine = cells.ref(rig[0])](std::size_t) {
      for (int i = 0; i < 100; ++i) mine[0].add(1);
      if (fails && round == 3) throw std::runtime_error{"boom"};
    });
    CHECK((error_from([&] { rig.arbiter.wait(); }).code() != errc::ok) == (fails && round == 3));
    CHECK(cells[0].load() == 100 * round);
  }
}

}  // namespace
}  // namespace test
