// Waits that must end: in a stall, and in a loop that ignores a fault. And one that must not.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "faults/expect.hpp"

namespace test {
namespace {

usher::arbiter_options with_stall_limit(std::chrono::milliseconds limit) {
  usher::arbiter_options options = rig_options();
  options.stall_limit = limit;
  return options;
}

TEST_CASE("a host thread that waits for a queue which nobody drains is a stall") {
  rig rig{{1}, with_stall_limit(200ms)};
  const usher::work_queue<int> queue{rig.arbiter, "jobs"};
  queue.push(7);
  queue.close();
  const usher::error thrown = error_from([&] { queue.wait(); });
  CHECK(thrown.code() == errc::stalled);
  CHECK(contains(thrown.detail(), "jobs"));
}

TEST_CASE("a wait for a queue that has ended leaves no stall behind") {
  rig rig{{1}, with_stall_limit(60s)};
  const usher::work_queue<int> queue{rig.arbiter, "jobs"};
  queue.close();
  CHECK(queue.wait() == errc::finished);
  CHECK(rig.state_of("jobs").waiters.empty());
}

TEST_CASE("threads that sleep far back in a line for a lock hear of an abort") {
  constexpr unsigned threads = 200;
  rig rig{{1}};
  const usher::mutex lock{rig.arbiter};
  std::atomic<unsigned> started = 0;
  std::atomic<unsigned> told = 0;
  lock.lock();
  host_threads line{threads, [&](unsigned /*thread*/) {
                      ++started;
                      try {
                        lock.lock();
                      } catch (const usher::error& thrown) {
                        if (thrown.code() == errc::aborted) ++told;
                      }
                    }};
  await("the line", [&] { return started == threads; });
  rig.arbiter.abort();
  line.join();
  CHECK(told == threads);
}

void suspend_this_process(unsigned seconds) {
  const pid_t self = getpid();
  const pid_t helper = fork();
  REQUIRE(helper >= 0);
  if (helper == 0) {
    kill(self, SIGSTOP);
    sleep(seconds);
    _exit(kill(self, SIGCONT));
  }
  int status = -1;
  waitpid(helper, &status, 0);
  REQUIRE(status == 0);
}

TEST_CASE("a process that is suspended has neither stalled nor lost its arbiter") {
  usher::arbiter_options options = with_stall_limit(2500ms);
  options.heartbeat_limit = 2s;
  rig rig{{1, 1}, options};
  stage stage{rig.arbiter};
  const performance waiting = stage.play(rig[0], {act::wait_for_change});
  rig.await_waiters("value", 1);
  // The arbiter looks for a stall 16 times in each limit. It must have seen this wait by then, or
  // it would take the wait for progress afterwards.
  sleep_for(500ms);
  suspend_this_process(3);
  sleep_for(200ms);
  stage.value.store(1);
  rig.arbiter.wait();
  CHECK(waiting.outcome(0) == errc::ok);
}

TEST_CASE("a loop that takes a fault for a refusal is stopped by ~arbiter, and not before") {
  const act form = GENERATE(act::try_lock, act::lock_briefly, act::try_acquire,
                            act::acquire_briefly, act::wait_briefly, act::try_push, act::drain);
  const bool through_owners = GENERATE(false, true);
  CAPTURE(form, through_owners);
  auto rig = std::make_unique<test::rig>(std::vector{1U});
  stage stage{rig->arbiter};
  const actor refs = stage.actor_for((*rig)[0]);
  std::atomic<bool> started = false;
  std::atomic<bool> stopped = false;
  std::atomic<errc> first = errc::ok;
  (*rig)[0].launch_team([&](const usher::team& all) {
    u64 cues = 0;
    chore task{};
    usher::consumer<chore> taker = through_owners ? stage.queue.join() : refs.queue.join();
    const auto attempt = [&] {
      if (form == act::drain) return taker.try_pop(task).code();
      return through_owners && form != act::try_push ? stage.on_host(form)
                                                     : perform(refs, form, all, cues);
    };
    started = true;
    const stopwatch clock;
    stopped = error_from([&] {
                while (clock.seconds() < hang_seconds) {
                  if (const errc code = attempt(); usher::status{code}.failed()) first = code;
                }
              }).code() == errc::aborted;
  });
  await("the loop", [&] { return started.load(); });
  rig->arbiter.abort();
  await("the fault", [&] { return first == errc::aborted; });
  if (form == act::try_lock) sleep_for(300ms);
  CHECK_FALSE(stopped);
  rig.reset();
  CHECK(stopped);
}

}  // namespace
}  // namespace test
