// One object of each kind, named as its member is, on which participants play scripts of acts.
#pragma once

#include <vector>

#include "support/acts.hpp"
#include "support/rig.hpp"

namespace test {

using script = std::vector<act>;

/// A script that has been launched.
class performance {
 public:
  performance(const u64* steps, std::size_t count) : steps_{steps}, count_{count} {}

  [[nodiscard]] bool has_ended(std::size_t step) const;

  /// Waits for a step to end, and returns its outcome.
  [[nodiscard]] errc outcome(std::size_t step) const;
  [[nodiscard]] std::vector<errc> outcomes() const;

 private:
  const u64* steps_;
  std::size_t count_;
};

enum class cast { one_thread, whole_team };

/// The semaphore starts with one permit, the barrier has three parties, and a producer is open.
class stage {
 public:
  explicit stage(usher::arbiter& arbiter, const usher::work_queue_options& queue_options = {});
  ~stage();

  usher::atomic<u64> value;
  usher::atomic_array<u64> cells;
  usher::mutex lock;
  usher::mutex_array locks;
  usher::counting_semaphore permits;
  usher::barrier meeting;
  usher::work_range range;
  usher::work_queue<chore> queue;
  usher::producer<chore> feed;
  usher::buffer<u64> words;

  /// The refs for `who`. The first call for a participant needs the arbiter.
  [[nodiscard]] actor actor_for(const usher::participant& who) const;

  performance play(const usher::participant& who, const script& acts, cast size = cast::one_thread);

  /// The same with refs of the caller's choice.
  performance play(const usher::participant& who, actor refs, const script& acts,
                   cast size = cast::one_thread);

  /// Performs one act on the calling host thread.
  errc on_host(act what) const;

  /// Lets each script past one more `act::await_cue`.
  void cue() const;

 private:
  u64 next_step_ = 1;
};

}  // namespace test
