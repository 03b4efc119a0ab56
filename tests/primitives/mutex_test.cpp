#include <mutex>
#include <numeric>

#include "primitives/sync_kernels.hpp"
#include "support/checks.hpp"
#include "support/stage.hpp"

namespace test {
namespace {

/// Host threads and every participant write in `count` ledgers, taking the locks in every way.
void check_exclusion(rig& rig, u64 count) {
  constexpr u64 on_host = 500;
  const usher::mutex lock{rig.arbiter};
  const usher::mutex_array locks{rig.arbiter, count};
  const usher::buffer<ledger> books{rig.arbiter, count};
  host_threads hosts{2, [&](unsigned thread) {
                       for (u64 me = thread * on_host; me < (thread + 1) * on_host; ++me) {
                         const u64 which = take_locks::chosen(me, count);
                         const usher::mutex_ref single = lock.host_ref();
                         lock_and_write(count == 1 ? single : locks[which], books[which], me);
                       }
                     }};
  u64 total = 2 * on_host;
  for (const usher::participant& p : rig.participants) {
    const u64 sections = sized(p, 2000, 3001);
    launch(p, sections, take_locks{lock.ref(p), locks.ref(p), books.ref(p), total});
    total += sections;
  }
  hosts.join();
  rig.arbiter.wait();

  std::vector<u64> differences(count);
  for (u64 me = 0; me < total; ++me) ++differences[take_locks::chosen(me, count)];
  u64 violations = 0;
  for (u64 i = 0; i < count; ++i) {
    differences[i] -= books[i].sections;
    violations += books[i].violations;
  }
  CHECK(violations == 0);
  CHECK(count_other_than(differences, 0) == 0);
  await("every lock to be free", [&] { return to_string(rig.arbiter.snapshot()).empty(); });
}

TEST_CASE("a lock never has two holders, and each sees the last one's writes") {
  rig rig;
  const u64 locks = GENERATE(1U, 5U, 1000U);
  CAPTURE(locks);
  check_exclusion(rig, locks);
}

TEST_CASE("host threads far more numerous than the cores all get their turns") {
  constexpr unsigned threads = 300;
  constexpr u64 each = 4;
  rig rig{{1}};
  const usher::mutex lock{rig.arbiter};
  const usher::atomic<u64> arrivals{rig.arbiter};
  u64 sections = 0;
  lock.lock();
  host_threads crowd{threads, [&](unsigned /*thread*/) {
                       for (u64 i = 0; i < each; ++i) {
                         arrivals.fetch_add(1);
                         const std::lock_guard held{lock};
                         ++sections;
                       }
                     }};
  await("the line", [&] { return arrivals.load() == threads; });
  lock.unlock();
  crowd.join();
  CHECK(sections == threads * each);
  CHECK(arrivals.load() == threads * each);
}

TEST_CASE("no grant is lost or doubled while the arbiter is paused past deadlines") {
  rig rig;
  with_random_pauses(rig.arbiter, [&] { check_exclusion(rig, 1); });
}

TEST_CASE("try_lock and try_lock_for tell a held lock from a free one") {
  rig rig;
  stage stage{rig.arbiter};
  {
    const std::unique_lock held{stage.lock, std::try_to_lock};
    REQUIRE(held.owns_lock());
    const stopwatch clock;
    CHECK(stage.play(rig[0], {act::try_lock, act::lock_briefly}).outcomes() ==
          outcomes{errc::busy, errc::timed_out});
    CHECK(clock.seconds() * 1000 >= brief_milliseconds);
  }
  const performance holder = stage.play(rig[0], {act::lock_patiently, act::await_cue, act::unlock,
                                                 act::await_cue, act::try_lock, act::unlock});
  REQUIRE(holder.outcome(0) == errc::ok);
  CHECK(stage.on_host(act::try_lock) == errc::busy);
  CHECK(stage.lock.try_lock_for(-1s).code() == errc::timed_out);
  stage.cue();
  REQUIRE(stage.on_host(act::lock_patiently) == errc::ok);
  stage.lock.unlock();
  stage.cue();
  CHECK(holder.outcomes() == outcomes(6, errc::ok));
  rig.arbiter.wait();
}

TEST_CASE("the locks of an array are independent, up to the last of 2^20") {
  rig rig;
  stage stage{rig.arbiter};
  {
    const usher::lock_guard held{stage.locks[6]};
    CHECK(stage.play(rig[0], {act::lock_seventh, act::unlock_seventh}).outcomes() ==
          outcomes(2, errc::ok));
    const usher::lock_guard both{stage.locks[7]};
    CHECK(stage.play(rig[0], {act::lock_seventh_briefly}).outcome(0) == errc::timed_out);
  }
  const usher::mutex_array many{rig.arbiter, 1U << 20};
  const usher::lock_guard last{many[many.size() - 1]};
  CHECK(many[many.size() - 1].try_lock().code() == errc::busy);
  rig.arbiter.wait();
}

TEST_CASE("a block holds a lock for all of its threads") {
  rig rig;
  constexpr u64 rounds = 100;
  const usher::mutex lock{rig.arbiter};
  const usher::buffer<u64> counts{rig.arbiter, small_team.threads_per_block};
  u64 threads = 0;
  for (const usher::participant& p : rig.participants) {
    launch_team(p, lock_as_block{lock.ref(p), counts.ref(p), rounds});
    threads += team_size(p);
  }
  rig.arbiter.wait();
  CHECK(std::reduce(counts.begin(), counts.end()) == rounds * threads);
}

TEST_CASE("a participant that always wants the lock does not starve another") {
  rig rig;
  const usher::mutex lock{rig.arbiter, "lock"};
  const usher::buffer<u64> words{rig.arbiter, 2};
  {
    const usher::lock_guard held{lock};
    launch_team(rig[0], compete{lock.ref(rig[0]), words.ref(rig[0]), false});
    rig.await_waiters("lock", 1);
    launch_team(rig[2], compete{lock.ref(rig[2]), words.ref(rig[2]), true});
    rig.await_waiters("lock", 2);
  }
  rig.arbiter.wait();
  const u64 sections_before_the_other = words[1] - 1;
  CHECK(sections_before_the_other >= 1);
  CHECK(sections_before_the_other <= usher::detail::most_hand_offs + 1);
}

TEST_CASE("participants get a lock in the order in which they asked") {
  rig rig;
  stage stage{rig.arbiter};
  stage.lock.lock();
  std::vector<performance> waiters;
  script acts{act::lock, act::unlock};
  for (const std::size_t who : {1U, 2U, 0U}) {
    acts.insert(acts.begin() + 1, act::await_cue);
    waiters.push_back(stage.play(rig[who], acts));
    rig.await_waiters("lock", waiters.size());
  }
  stage.lock.unlock();
  for (std::size_t turn = 0; turn < waiters.size(); ++turn) {
    CHECK(waiters[turn].outcome(0) == errc::ok);
    CHECK(rig.state_of("lock").waiters.size() == waiters.size() - 1 - turn);
    stage.cue();
  }
  rig.arbiter.wait();
}

}  // namespace
}  // namespace test
