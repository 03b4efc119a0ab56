// What the others learn when one participant fails.
#include "faults/expect.hpp"

namespace test {
namespace {

/// The error of one participant's work, which must have ended.
usher::error own_error(const usher::participant& who) {
  usher::error thrown = prompt_error_from([&] { who.wait(); });
  await_idle({who});
  return thrown;
}

TEST_CASE("a lock whose holder died tells every taker, until it is recovered") {
  rig rig{{2, 2, 2, 2}};
  stage stage{rig.arbiter};
  REQUIRE(stage.play(rig[0], {act::lock, act::await_cue, act::fail}).outcome(0) == errc::ok);
  stage.play(rig[1], {act::lock}, cast::whole_team);
  const performance timed = stage.play(rig[2], {act::lock_patiently, act::try_lock});
  rig.await_waiters("lock", 2);
  stage.lock.recover();
  CHECK(stage.on_host(act::try_lock) == errc::busy);
  stage.cue();

  const usher::error waiter = own_error(rig[1]);
  CHECK(summary(waiter) == summary(errc::owner_died, "lock", rig[1].name()));
  CHECK(contains(waiter.detail(), rig[0].name()));
  CHECK(timed.outcomes() == outcomes(2, errc::owner_died));
  rig[2].wait();
  CHECK(summary(error_from([&] { stage.lock.lock(); })) ==
        summary(errc::owner_died, "lock", "host"));
  CHECK(summary(error_of_wait(rig)) == summary(errc::out_of_range, "words", rig[0].name()));

  stage.lock.recover();
  stage.play(rig[2], {act::lock, act::unlock}, cast::whole_team);
  CHECK(stage.on_host(act::lock_patiently) == errc::ok);
  stage.lock.unlock();
  rig.arbiter.wait();
}

TEST_CASE("a guard that is cut short marks its lock, in a kernel and on a host thread") {
  rig rig;
  stage stage{rig.arbiter};
  CHECK(error_from([&] { stage.on_host(act::guard_and_fail); }).code() == errc::out_of_range);
  CHECK(stage.play(rig[0], {act::try_lock}).outcome(0) == errc::owner_died);
  stage.lock.recover();

  // All but one of the team wait in their own memory, behind the thread that fails.
  stage.play(rig[0], {act::guard_and_fail}, cast::whole_team);
  CHECK(summary(own_error(rig[0])) == summary(errc::out_of_range, "words", rig[0].name()));
  CHECK(stage.on_host(act::lock_patiently) == errc::owner_died);
}

TEST_CASE("one lock of an array is recovered by its index") {
  rig rig;
  stage stage{rig.arbiter};
  stage.play(rig[0], {act::lock_seventh, act::fail});
  CHECK(error_of_wait(rig).code() == errc::out_of_range);
  stage.locks.recover(6);
  CHECK(stage.locks[7].try_lock_for(60s).code() == errc::owner_died);
  stage.locks.recover(7);
  CHECK(stage.play(rig[1], {act::lock_seventh, act::unlock_seventh}).outcomes() ==
        outcomes(2, errc::ok));
}

TEST_CASE("those who depend on a failed participant learn who it was") {
  struct dependence {
    script culprit;
    act waiter;
    std::string object;
  };
  const std::vector<dependence> all{
      {{act::acquire, act::await_cue, act::fail}, act::acquire, "permits"},
      {{act::add, act::await_cue, act::fail}, act::arrive_as_team, "meeting"},
  };
  for (const dependence& one : all) {
    rig rig;
    stage stage{rig.arbiter};
    REQUIRE(stage.play(rig[0], one.culprit).outcome(0) == errc::ok);
    stage.play(rig[1], {one.waiter}, cast::whole_team);
    rig.await_waiters(one.object, 1);
    stage.cue();
    const usher::error thrown = own_error(rig[1]);
    CHECK(summary(thrown) == summary(errc::peer_failed, one.object, rig[1].name()));
    CHECK(contains(thrown.detail(), rig[0].name()));
    CHECK(summary(error_from([&] { stage.on_host(one.waiter); })) ==
          summary(errc::peer_failed, one.object, "host"));
  }
}

TEST_CASE("a failed task breaks its queue, and wait reports the first cause") {
  rig rig;
  stage stage{rig.arbiter};
  for (const usher::participant& p : rig.participants) {
    stage.play(p, {act::drain}, cast::whole_team);
  }
  rig.await_waiters("queue", 3);
  stage.queue.push_to(1, chore::fail);
  const usher::error thrown = error_from([&] { static_cast<void>(stage.queue.wait()); });
  CHECK(summary(thrown) == summary(errc::peer_failed, "queue", "host"));
  CHECK(contains(thrown.detail(), rig[1].name()));
  CHECK(summary(error_of_wait(rig)) == summary(errc::out_of_range, "words", rig[1].name()));
  await_idle(rig.participants);
}

TEST_CASE("a task that throws on a host thread breaks its queue") {
  rig rig;
  stage stage{rig.arbiter};
  stage.queue.push(chore::fail);
  CHECK(error_from([&] { stage.on_host(act::drain); }).code() == errc::out_of_range);
  stage.play(rig[0], {act::drain}, cast::whole_team);
  CHECK(summary(error_of_wait(rig)) == summary(errc::peer_failed, "queue", rig[0].name()));
}

TEST_CASE("a range does not pretend to be complete when a participant died with indices") {
  rig rig;
  stage stage{rig.arbiter};
  stage.play(rig[0], {act::visit_range_and_fail});
  CHECK(error_of_wait(rig).code() == errc::out_of_range);
  stage.play(rig[1], {act::visit_range});
  const usher::error thrown = error_of_wait(rig);
  CHECK(summary(thrown) == summary(errc::peer_failed, "range", rig[1].name()));
  CHECK(contains(thrown.detail(), rig[0].name()));
  stage.range.reset();
  CHECK(stage.on_host(act::visit_range) == errc::ok);
}

TEST_CASE("wait stops work that would wait for a failed participant for ever") {
  rig rig;
  stage stage{rig.arbiter};
  stage.play(rig[0], {act::wait_for_change}, cast::whole_team);
  stage.play(rig[1], {act::add_to_cell_for_ever}, cast::whole_team);
  stage.play(rig[2], {act::fail, act::add});
  CHECK(summary(error_of_wait(rig)) == summary(errc::out_of_range, "words", rig[2].name()));
  await_idle(rig.participants);
}

}  // namespace
}  // namespace test
