// The arbiter is paused past a timed call's deadline, and then resumes.
#include <optional>

#include "backends/backend.hpp"
#include "faults/expect.hpp"

namespace test {
namespace {

struct timed_use {
  std::string object;
  act take;
  act take_briefly;
  act take_patiently;
  act try_take;
  act give;
};

timed_use use_of(bool lock) {
  if (lock) {
    return {"lock", act::lock, act::lock_briefly, act::lock_patiently, act::try_lock, act::unlock};
  }
  return {"permits",        act::acquire, act::acquire_briefly, act::acquire_patiently,
          act::try_acquire, act::release};
}

/// The one lock or permit is free: not lost, and not doubled.
void check_free(stage& stage, const usher::participant& who, const timed_use& use) {
  CHECK(stage.play(who, {use.take_patiently, use.try_take, use.give}).outcomes() ==
        outcomes{errc::ok, errc::busy, errc::ok});
}

TEST_CASE("a request that the arbiter had not seen leaves nothing behind") {
  rig rig;
  stage stage{rig.arbiter};
  const actor refs = stage.actor_for(rig[0]);
  for (const bool lock : {true, false}) {
    const timed_use use = use_of(lock);
    {
      const arbiter_pause pause{rig.arbiter};
      CHECK(stage.play(rig[0], refs, {use.take_briefly}).outcome(0) == errc::timed_out);
      CHECK(stage.on_host(use.take_briefly) == errc::timed_out);
    }
    check_free(stage, rig[0], use);
  }
  rig.arbiter.wait();
}

TEST_CASE("a grant that crosses a timeout goes back, and does not reach the next caller") {
  rig rig;
  stage stage{rig.arbiter};
  const usher::lock_guard never_free{stage.locks[7]};
  const actor waiter_refs = stage.actor_for(rig[1]);
  script holds{act::add, act::add};
  for (const bool lock : {true, false}) {
    const timed_use use = use_of(lock);
    holds.front() = use.take;
    holds.back() = use.give;
    holds.insert(holds.begin() + 1, act::await_cue);
    REQUIRE(stage.play(rig[0], holds).outcome(0) == errc::ok);
    const performance waiter =
        stage.play(rig[1], waiter_refs, {use.take_briefly, act::lock_seventh_briefly});
    await("the waiter",
          [&] { return waiter.has_ended(0) || !rig.state_of(use.object).waiters.empty(); });
    {
      // On waking, the arbiter finds the release, the withdrawal and the next request together.
      const arbiter_pause pause{rig.arbiter};
      stage.cue();
      CHECK(waiter.outcome(0) == errc::timed_out);
    }
    CHECK(waiter.outcome(1) == errc::timed_out);
    check_free(stage, rig[1], use);
  }
  rig.arbiter.wait();
}

TEST_CASE("a wait needs the arbiter only if the work has left it something to see") {
  rig rig{{1}};
  const usher::mutex lock{rig.arbiter};
  const usher::participant cpu = rig.arbiter.attach_cpu(1);
  cpu.launch(1, [ref = lock.ref(cpu)](std::size_t) { const usher::lock_guard held{ref}; });
  await_idle({cpu});
  {
    const arbiter_pause pause{rig.arbiter};
    CHECK(error_from([&] { rig.arbiter.wait(); }).code() == errc::ok);
  }

  // The same when one participant's work ends long before another's.
  const usher::participant slow = rig.arbiter.attach_cpu(1);
  {
    const arbiter_pause pause{rig.arbiter};
    cpu.launch(1, [](std::size_t) {});
    slow.launch(1, [](std::size_t) { sleep_for(20ms); });
    CHECK(error_from([&] { rig.arbiter.wait(); }).code() == errc::ok);
  }

  // The arbiter fails the sender of this post, once it has seen it.
  std::optional<arbiter_pause> pause{std::in_place, rig.arbiter};
  const usher::detail::port to = usher::detail::access::backend_of(cpu)->port_to(12'345);
  REQUIRE(usher::detail::post(usher::detail::solo{}, to, 0, 1) == errc::ok);
  host_threads later{1, [&](unsigned /*thread*/) {
                       sleep_for(50ms);
                       pause.reset();
                     }};
  CHECK(error_from([&] { rig.arbiter.wait(); }).code() == errc::stale_ref);
}

TEST_CASE("a wait with nothing to see still notices a dead arbiter") {
  usher::arbiter_options options = rig_options();
  options.heartbeat_limit = usher::arbiter_options{}.heartbeat_limit;
  rig rig{{1}, options};
  const arbiter_pause dead{rig.arbiter};
  sleep_for(options.heartbeat_limit);
  CHECK(error_from([&] { rig.arbiter.wait(); }).code() == errc::arbiter_dead);
}

TEST_CASE("a pause within the heartbeat limit only delays plain calls") {
  rig rig;
  stage stage{rig.arbiter};
  const actor refs = stage.actor_for(rig[0]);
  stage.queue.push(std::vector(100, chore::nothing));
  stage.feed.close();
  stage.queue.close();
  {
    const arbiter_pause pause{rig.arbiter};
    const performance delayed = stage.play(rig[0], refs, {act::add, act::drain}, cast::whole_team);
    sleep_for(300ms);
    CHECK_FALSE(delayed.has_ended(0));
  }
  rig.arbiter.wait();
  CHECK(stage.value.load() == team_size(rig[0]));
  CHECK(stage.queue.stats().participants.front().tasks == 100);
}

}  // namespace
}  // namespace test
