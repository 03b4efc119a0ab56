// The ends of a whole run: abort, a dead arbiter, a stall, and teardown.
#include <optional>
#include <stdexcept>

#include "backends/backend.hpp"
#include "faults/expect.hpp"

namespace test {
namespace {

TEST_CASE("abort releases every kind of wait, and refuses every later call") {
  rig rig{waiting_sizes};
  stage stage{rig.arbiter};
  start_endless_waits(rig, stage);
  host_threads host{1, [&](unsigned /*thread*/) { stage.value.wait(0); }};
  const stopwatch clock;
  rig.arbiter.abort("enough");
  rig.arbiter.abort("too late to count");

  const usher::error thrown = error_of_wait(rig);
  CHECK(summary(thrown) == summary(errc::aborted, "lock", rig[0].name()));
  CHECK(thrown.detail() == "enough");
  CHECK(summary(error_from([&] { host.join(); })) == summary(errc::aborted, "value", "host"));
  await_idle(rig.participants);
  CHECK(clock.seconds() < hang_seconds);

  CHECK(error_from([&] { stage.on_host(act::add); }).code() == errc::aborted);
  CHECK(stage.on_host(act::try_acquire) == errc::aborted);
  CHECK(stage.on_host(act::try_push) == errc::aborted);
  CHECK(error_from([&] { stage.play(rig[0], {act::add}); }).code() == errc::aborted);
  CHECK(error_from([&] { const usher::mutex another{rig.arbiter}; }).code() == errc::aborted);
}

TEST_CASE("abort ends kernels that never wait") {
  rig rig;
  stage stage{rig.arbiter};
  stage.play(rig[0], {act::add_for_ever}, cast::whole_team);
  stage.play(rig[1], {act::add_to_cell_for_ever}, cast::whole_team);
  await("the kernels", [&] { return stage.value.load() != 0 && stage.cells[0].load() != 0; });
  const stopwatch clock;
  rig.arbiter.abort();
  CHECK(summary(error_of_wait(rig)) == summary(errc::aborted, "value", rig[0].name()));
  await_idle(rig.participants);
  CHECK(clock.seconds() < hang_seconds);
}

TEST_CASE("a dead arbiter ends every kind of wait, and the cause is final") {
  usher::arbiter_options options = rig_options();
  options.heartbeat_limit = usher::arbiter_options{}.heartbeat_limit;
  rig rig{waiting_sizes, options};
  stage stage{rig.arbiter};
  start_endless_waits(rig, stage);
  {
    const arbiter_pause dead{rig.arbiter};
    CHECK(error_of_wait(rig).code() == errc::arbiter_dead);
    await_idle(rig.participants);
    const std::optional<usher::error> own = usher::detail::access::backend_of(rig[0])->trouble();
    CHECK((own ? summary(*own) : "") == summary(errc::arbiter_dead, "lock", rig[0].name()));
  }
  CHECK(error_from([&] { stage.on_host(act::add); }).code() == errc::arbiter_dead);
}

TEST_CASE("the snapshot lists holders, waiters and depths by name") {
  rig rig{{1, 1, 1, 1, 1}};
  stage stage{rig.arbiter};
  stage.queue.push(std::vector(5, chore::nothing));
  const script holds{act::lock,      act::lock_seventh, act::acquire,
                     act::await_cue, act::unlock,       act::unlock_seventh};
  REQUIRE(stage.play(rig[0], holds).outcome(2) == errc::ok);
  stage.play(rig[1], {act::lock, act::unlock});
  rig.await_waiters("lock", 1);
  stage.play(rig[2], {act::lock, act::unlock, act::arrive});
  stage.play(rig[3], {act::lock_seventh, act::unlock_seventh});
  stage.play(rig[4], {act::arrive});
  rig.await_waiters("lock", 2);
  rig.await_waiters("locks", 1);
  rig.await_waiters("meeting", 1);

  CHECK(rig.state_of("lock").kind == "mutex");
  CHECK(rig.state_of("lock").holders == names{rig[0].name()});
  CHECK(rig.state_of("lock").waiters == names{rig[1].name(), rig[2].name()});
  CHECK(rig.state_of("locks").holders == names{rig[0].name() + "[7]"});
  CHECK(rig.state_of("locks").waiters == names{rig[3].name() + "[7]"});
  CHECK(rig.state_of("permits").holders == names{rig[0].name()});
  CHECK(rig.state_of("meeting").depth == 2);
  CHECK(rig.state_of("queue").depth == 5);
  const std::string text = to_string(rig.arbiter.snapshot());
  CHECK(contains(text, "mutex 'lock'; holders: " + rig[0].name()));
  CHECK_FALSE(contains(text, "'value'"));

  stage.cue();
  stage.meeting.arrive_and_wait();
  rig.arbiter.wait();
  CHECK(rig.state_of("lock").holders.empty());
}

TEST_CASE("a stall limit turns the user's deadlock into a message") {
  usher::arbiter_options options = rig_options();
  options.stall_limit = 700ms;
  until_prompt([&] {
    rig rig{{2, 2, 2}, options};
    stage stage{rig.arbiter};
    // A lock that is held for the limit is a stall too, so the deadlock must be complete by then.
    const stopwatch clock;
    const usher::error early = error_from([&] {
      const performance one = stage.play(rig[0], {act::lock, act::await_cue, act::lock_seventh});
      const performance other = stage.play(rig[2], {act::lock_seventh, act::await_cue, act::lock});
      static_cast<void>(one.outcome(0));
      static_cast<void>(other.outcome(0));
      stage.cue();
      rig.await_waiters("lock", 1);
      rig.await_waiters("locks", 1);
    });
    if (clock.seconds() >= 0.6) return false;
    CHECK(early.code() == errc::ok);
    const usher::error thrown = error_of_wait(rig);
    CHECK(summary(thrown) == summary(errc::stalled, "locks", rig[0].name()));
    CHECK(contains(thrown.what(),
                   "'lock'; holders: " + rig[0].name() + "; waiters: " + rig[2].name()));
    CHECK(contains(thrown.what(), "'locks'; holders: " + rig[2].name()));
    return true;
  });
}

TEST_CASE("neither idleness nor a wait beside progress is a stall") {
  usher::arbiter_options options = rig_options();
  options.stall_limit = 400ms;
  until_prompt([&] {
    rig rig{{2, 2, 2}, options};
    stage stage{rig.arbiter};
    sleep_for(500ms);
    longest_lap laps;
    const performance waiter = stage.play(rig[0], {act::wait_for_change});
    const usher::error thrown = error_from([&] {
      for (const stopwatch clock; clock.seconds() < 0.5; sleep_for(1ms)) {
        stage.cells[0].fetch_add(1);
        laps.mark();
      }
      stage.value.store(1);
      rig.arbiter.wait();
    });
    if (laps.mark() >= 0.15) return false;
    CHECK(thrown.code() == errc::ok);
    CHECK(waiter.outcome(0) == errc::ok);
    return true;
  });
}

TEST_CASE("destroying the arbiter releases waiting kernels; its objects then report that") {
  std::optional<rig> place{waiting_sizes};
  stage stage{place->arbiter};
  const std::vector<usher::participant> participants = place->participants;
  start_endless_waits(*place, stage);
  const stopwatch clock;
  place.reset();
  CHECK(clock.seconds() < hang_seconds);
  CHECK(std::ranges::all_of(participants, is_idle));
  CHECK(error_from([&] { stage.on_host(act::add); }).code() == errc::aborted);
  CHECK(error_from([&] { participants[0].wait(); }).code() == errc::aborted);
}

TEST_CASE("an exception on the host unwinds past waiting kernels") {
  std::vector<usher::participant> participants;
  stopwatch clock;
  const auto throw_while_kernels_wait = [&] {
    rig rig{waiting_sizes};
    stage stage{rig.arbiter};
    participants = rig.participants;
    start_endless_waits(rig, stage);
    clock = {};
    throw std::domain_error{"the host gives up"};
  };
  CHECK_THROWS_AS(throw_while_kernels_wait(), std::domain_error);
  CHECK(clock.seconds() < hang_seconds);
  CHECK(std::ranges::all_of(participants, is_idle));
}

}  // namespace
}  // namespace test
