// Each misuse ends in an error that names its cause, the object and the participant.
#include "faults/expect.hpp"

namespace test {
namespace {

struct misuse {
  script acts;
  errc code;
  std::string object;
};

const std::vector<misuse>& misuses() {
  static const std::vector<misuse> all{
      {{act::cell_past_end}, errc::out_of_range, "cells"},
      {{act::lock_past_end}, errc::out_of_range, "locks"},
      {{act::fail}, errc::out_of_range, "words"},
      {{act::push_to_past_end}, errc::out_of_range, "queue"},
      {{act::unlock}, errc::not_held, "lock"},
      {{act::lock_seventh, act::unlock_seventh, act::unlock_seventh}, errc::not_held, "locks"},
      {{act::done_without_task}, errc::not_held, "queue"},
      {{act::release_too_many}, errc::invalid_argument, "permits"},
  };
  return all;
}

TEST_CASE("misuse in a kernel fails its participant, and only that") {
  const misuse& wrong = misuses().at(GENERATE(range(std::size_t{0}, misuses().size())));
  rig rig;
  stage stage{rig.arbiter};
  const performance culprit = stage.play(rig[0], wrong.acts);
  const std::string expected = summary(wrong.code, wrong.object, rig[0].name());
  const usher::error thrown = error_of_wait(rig);
  CHECK(summary(thrown) == expected);
  CHECK(contains(thrown.what(), wrong.object));
  CHECK(contains(thrown.what(), rig[0].name()));
  CHECK_FALSE(culprit.has_ended(wrong.acts.size() - 1));

  CHECK(summary(error_from([&] { stage.play(rig[0], {act::add}); })) == expected);
  stage.play(rig[1], {act::add});
  rig.arbiter.wait();
  CHECK(stage.value.load() == 1);
}

TEST_CASE("misuse on a host thread ends that call alone") {
  rig rig;
  const stage stage{rig.arbiter};
  for (const misuse& wrong : misuses()) {
    const usher::error thrown = error_from([&] {
      for (const act what : wrong.acts) stage.on_host(what);
    });
    CHECK(summary(thrown) == summary(wrong.code, wrong.object, "host"));
    CHECK(stage.on_host(act::add) == errc::ok);
  }
  std::vector<u64> values(2);
  CHECK(summary(error_from([&] { stage.cells.copy_to(values, array_size - 1); })) ==
        summary(errc::out_of_range, "cells", "host"));
  CHECK(summary(error_from([&] { stage.locks.recover(array_size); })) ==
        summary(errc::out_of_range, "locks", "host"));
  CHECK(summary(error_from([&] { stage.queue.push_to(7, chore::nothing); })) ==
        summary(errc::out_of_range, "queue", "host"));
  rig.arbiter.wait();
}

TEST_CASE("only the thread that holds a lock can unlock it") {
  rig rig;
  stage stage{rig.arbiter};
  const usher::lock_guard held{stage.lock};
  host_threads other{1, [&](unsigned /*thread*/) { stage.lock.unlock(); }};
  CHECK(summary(error_from([&] { other.join(); })) == summary(errc::not_held, "lock", "host"));
  stage.play(rig[0], {act::unlock});
  CHECK(summary(error_of_wait(rig)) == summary(errc::not_held, "lock", rig[0].name()));
  CHECK(rig.state_of("lock").holders == names{"host"});
}

TEST_CASE("a kernel that ends holding a lock is reported, and so is the lock's next taker") {
  rig rig;
  stage stage{rig.arbiter};
  stage.play(rig[0], {act::lock_seventh});
  CHECK(summary(error_of_wait(rig)) == summary(errc::lock_abandoned, "locks", rig[0].name()));
  CHECK(stage.locks[7].try_lock_for(60s).code() == errc::owner_died);

  // A program that is blocked on the lock never calls `wait`.
  REQUIRE(stage.play(rig[1], {act::lock}).outcome(0) == errc::ok);
  const usher::error thrown = error_from([&] { stage.lock.lock(); });
  CHECK(summary(thrown) == summary(errc::owner_died, "lock", "host"));
  CHECK(contains(thrown.what(), rig[1].name()));
}

TEST_CASE("a ref that outlived its object fails, whether or not it had been used") {
  struct use {
    script acts;
    std::string object;
  };
  const std::vector<use> uses{{{act::add}, "value"},
                              {{act::add_to_cell}, "cells"},
                              {{act::lock, act::unlock}, "lock"},
                              {{act::acquire, act::release}, "permits"},
                              {{act::visit_range}, "range"},
                              {{act::drain}, "queue"},
                              {{act::arrive}, "meeting"}};
  for (const bool used : {false, true}) {
    // Each failure takes a participant with it.
    rig rig{std::vector<unsigned>(uses.size() + 1, 1)};
    std::vector<actor> old;
    {
      stage gone{rig.arbiter};
      gone.feed.close();
      gone.queue.close();
      for (std::size_t i = 0; i < uses.size(); ++i) {
        old.push_back(gone.actor_for(rig[i]));
        if (used && uses[i].object != "meeting") gone.play(rig[i], uses[i].acts, cast::whole_team);
      }
      rig.arbiter.wait();
    }
    stage stage{rig.arbiter};
    for (std::size_t i = 0; i < uses.size(); ++i) {
      old[i].words = stage.words.ref(rig[i]);
      stage.play(rig[i], old[i], uses[i].acts, cast::whole_team);
      CAPTURE(used);
      CHECK(summary(error_of_wait(rig)) == summary(errc::stale_ref, uses[i].object, rig[i].name()));
    }
    CHECK(stage.value.load() == 0);
    CHECK(stage.cells[0].load() == 0);
  }
}

TEST_CASE("destroying an object releases those who wait on it") {
  rig rig;
  stage stage{rig.arbiter};
  actor refs = stage.actor_for(rig[0]);
  {
    const usher::atomic<u64> passing{rig.arbiter, 0, "passing"};
    refs.value = passing.ref(rig[0]);
    stage.play(rig[0], refs, {act::wait_for_change}, cast::whole_team);
    rig.await_waiters("passing", 1);
  }
  CHECK(summary(error_of_wait(rig)) == summary(errc::stale_ref, "passing", rig[0].name()));
}

TEST_CASE("a host thread's stale ref does not harm its other calls") {
  rig rig;
  const stage stage{rig.arbiter};
  const auto element = usher::atomic_array<u64>{rig.arbiter, 1, 0, "passing"}[0];
  host_threads caller{1, [&](unsigned /*thread*/) {
                        sleep_for(5ms);
                        element.store(1);
                      }};
  {
    // The caller waits long enough to look at the directory for itself.
    const arbiter_pause pause{rig.arbiter};
    sleep_for(50ms);
  }
  CHECK(summary(error_from([&] { caller.join(); })) == summary(errc::stale_ref, "passing", "host"));
  CHECK(stage.on_host(act::add) == errc::ok);
}

TEST_CASE("a ref for another participant, or from another arbiter, is refused") {
  rig rig;
  stage stage{rig.arbiter};
  for (const std::size_t other : {1U, 2U}) {
    actor refs = stage.actor_for(rig[0]);
    refs.lock = stage.lock.ref(rig[other]);
    CHECK(summary(error_from([&] { stage.play(rig[0], refs, {act::lock}); })) ==
          summary(errc::wrong_participant, "lock", rig[0].name()));
  }
  usher::arbiter second{rig_options()};
  const usher::participant stranger = second.attach_cpu();
  CHECK(summary(error_from([&] { static_cast<void>(stage.value.ref(stranger)); })) ==
        summary(errc::wrong_participant, "value", stranger.name()));
  CHECK(error_from([] { usher::mutex_ref{}.lock(); }).code() == errc::invalid_argument);
  if (rig[0].is_gpu()) {
    CHECK(error_from([&] { stage.value.ref(rig[0]).store(1); }).code() == errc::wrong_participant);
  }
  rig.arbiter.wait();
}

TEST_CASE("parties that disagree on a reduction all learn of it") {
  rig rig;
  stage stage{rig.arbiter};
  stage.play(rig[0], {act::arrive_with_sum});
  rig.await_waiters("meeting", 1);
  CHECK(summary(error_from([&] { stage.on_host(act::arrive_with_max); })) ==
        summary(errc::mismatch, "meeting", "host"));
  CHECK(summary(error_of_wait(rig)) == summary(errc::mismatch, "meeting", rig[0].name()));
}

TEST_CASE("a queue refuses a push after close, an early reset and a negative count") {
  rig rig;
  stage stage{rig.arbiter};
  stage.queue.push(chore::push_negative_count);
  stage.queue.close();
  CHECK(summary(error_from([&] { stage.on_host(act::push); })) ==
        summary(errc::closed, "queue", "host"));
  CHECK(summary(error_from([&] { static_cast<void>(stage.queue.open_producer()); })) ==
        summary(errc::closed, "queue", "host"));
  CHECK(summary(error_from([&] { stage.queue.reset(); })) ==
        summary(errc::not_finished, "queue", "host"));

  stage.feed.close();
  CHECK(stage.play(rig[1], {act::try_push, act::push}).outcome(0) == errc::closed);
  CHECK(summary(error_of_wait(rig)) == summary(errc::closed, "queue", rig[1].name()));
  stage.play(rig[0], {act::drain}, cast::whole_team);
  CHECK(summary(error_of_wait(rig)) == summary(errc::invalid_argument, "queue", rig[0].name()));
}

}  // namespace
}  // namespace test
