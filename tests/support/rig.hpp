// A test's arbiter and participants: CPU threads, or with USHER_TEST_ON=gpu, partitions that are
// spread over the cards, and CPU threads.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/portable.hpp"

namespace test {

using namespace std::chrono_literals;

/// Small pools, and a heartbeat limit that no pause of a test or of a loaded machine reaches.
usher::arbiter_options rig_options();

/// Calls a function on threads of its own.
class host_threads {
 public:
  host_threads(unsigned count, const std::function<void(unsigned)>& body);
  ~host_threads();

  /// Waits for them, and throws what the first of them threw.
  void join();

 private:
  struct running;
  std::unique_ptr<running> running_;
};

class rig {
 public:
  /// One participant for each size, with that many threads. On a GPU, all but the last are
  /// partitions with four times that many multiprocessors. If a GPU is asked for and there is
  /// none, the program exits with status 77. A run that hangs is aborted, with a snapshot.
  explicit rig(const std::vector<unsigned>& sizes = {4, 2, 2},
               const usher::arbiter_options& options = rig_options());
  ~rig();

  usher::arbiter arbiter;
  std::vector<usher::participant> participants;

  const usher::participant& operator[](std::size_t index) const { return participants.at(index); }

  /// Chooses an amount of work for the whole rig.
  [[nodiscard]] u64 sized(u64 on_cpus, u64 with_gpu) const;

  /// The arbiter's view of the object with this name.
  [[nodiscard]] usher::object_state state_of(const std::string& name) const;

  /// Waits until the arbiter knows of `count` waiters on the object with this name.
  void await_waiters(const std::string& name, std::size_t count) const;

 private:
  class watchdog;
  std::unique_ptr<watchdog> watchdog_;
};

/// Chooses an amount of work for one participant.
u64 sized(const usher::participant& who, u64 on_cpu, u64 on_gpu);

/// How many threads `launch_team` starts, for a shape that is sure to fit.
u64 team_size(const usher::participant& who, usher::team_shape shape = small_team);

/// Polls until `condition` holds, and throws if it never does.
void await(const std::string& what, const std::function<bool()>& condition);

/// Whether a participant's work has really ended, and `wait` did not merely give up on it.
bool is_idle(const usher::participant& who);
void await_idle(const std::vector<usher::participant>& all);

/// For behaviour that is defined by time, on a machine that may stall any thread. It repeats
/// `attempt` until that returns true: it was prompt enough for its outcome to count.
void until_prompt(const std::function<bool()>& attempt);

void sleep_for(std::chrono::nanoseconds length);

class stopwatch {
 public:
  [[nodiscard]] double seconds() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

class longest_lap {
 public:
  /// Ends a lap, and returns the seconds of the longest so far.
  double mark();

 private:
  stopwatch clock_;
  double last_ = 0;
  double longest_ = 0;
};

/// Stops the arbiter's thread, heartbeat and all, for as long as it exists.
class arbiter_pause {
 public:
  explicit arbiter_pause(const usher::arbiter& arbiter);
  ~arbiter_pause();
  arbiter_pause(const arbiter_pause&) = delete;
  arbiter_pause& operator=(const arbiter_pause&) = delete;

 private:
  const usher::arbiter& arbiter_;
};

/// Runs `body` while the arbiter is paused at random, for up to a millisecond at a time.
void with_random_pauses(const usher::arbiter& arbiter, const std::function<void()>& body);

/// Runs `body` while another thread calls `step` again and again.
void with_background(const std::function<void()>& step, const std::function<void()>& body);

/// The error that `body` throws, or one with `errc::ok`.
usher::error error_from(const std::function<void()>& body);

/// An error in the form "code, object, participant", to compare in one step.
std::string summary(errc code, const std::string& object, const std::string& participant);
std::string summary(const usher::error& thrown);

}  // namespace test
