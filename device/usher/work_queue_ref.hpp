// The kernel's view of a queue of tasks.
#pragma once

#include <usher/barrier_ref.hpp>
#include <usher/consumer.hpp>
#include <usher/detail/callable.hpp>
#include <usher/duration.hpp>
#include <usher/task_scope.hpp>
#include <usher/worker.hpp>

namespace usher {

/// One participant's handle on one round of a `work_queue<T>`. What was written to buffers before
/// a push is visible to the task, and what any task wrote is visible once the round is finished.
template <class T>
class work_queue_ref {
  static_assert(detail::check_task_type<T>());

 public:
  /// Refers to nothing, until a ref is assigned to it.
  work_queue_ref() = default;

  /// Calls `run(task, worker)` on tasks until the round ends, and returns `finished` or
  /// `cancelled`. All lanes of a warp call it together; with `task_scope::block`, all of a block.
  template <task_scope Scope = task_scope::thread, class Run>
  USHER_INLINE errc drain(Run&& run) const {
    return drain_within<Scope>(detail::never, run);
  }

  /// The same, but once `budget` has passed it finishes the task at hand, hands the rest back and
  /// returns `timed_out`. Launch again to go on.
  template <task_scope Scope = task_scope::thread, class Run>
  [[nodiscard]] USHER_INLINE errc drain_for(duration budget, Run&& run) const {
    return drain_within<Scope>(budget.in_nanoseconds(), run);
  }

  /// Drains round after round, far faster than a loop of `drain` and `next_round`. It begins, and
  /// follows each round, as `next_round` does. Every thread of the team calls it, and calls
  /// `after_round()` between a finished round and that meeting.
  ///
  /// Returns `finished` once a round would have no tasks, or `cancelled`. If any thread's
  /// `after_round` returns false, all parties return `ok`, and a later call goes on from there.
  template <task_scope Scope = task_scope::thread, class Run, class AfterRound>
  USHER_INLINE errc drain_rounds(const team& all, const barrier_ref& meeting, Run&& run,
                                 AfterRound&& after_round) {
    using namespace detail;
    check_run<Run>();
    static_assert(decides<AfterRound>,
                  "drain_rounds needs a second function, which takes nothing and returns a bool");
    require_own_kind(port_.at.to);
    follows_rounds_ = true;
    queue_port queue = port_;
    const auto meet = [&] {
      const auto verdict = bit_cast<round_verdict>(meeting.gather(all, [&] {
        return bit_cast<u64>(carry_to_meeting(queue, [&] { return vote(meeting); }));
      }));
      queue.round = verdict.round;
      return static_cast<errc>(verdict.code);
    };
    USHER_BLOCK_SHARED workspace_table<Scope> workspaces;
    return drain_loop<T>{queue, workspaces.mine()}.template run_rounds<Scope>(
        whole_warp::here(), run, after_round, meet);
  }

  /// Makes the calling thread a consumer, for a loop of its own around `try_pop`.
  USHER_INLINE consumer<T> join() const { return consumer<T>{present_port()}; }

  /// Ends the round. Each worker drops its tasks when it hears, within about 0.1 ms or one task.
  USHER_INLINE void cancel() const { detail::cancel_queue(present_port()); }

  /// The team arrives at `meeting`, whose parties are all of the queue's workers. If the round is
  /// finished or cancelled, the next one opens, closed, with the tasks from `push_next`. If not,
  /// the round goes on. From now on this ref follows the participant from round to round.
  ///
  /// Returns how many tasks wait, up to 2^32 - 1. It is zero only if the new round has none,
  /// the last was cancelled, or a party in `drain_rounds` has asked to stop.
  USHER_INLINE detail::u64 next_round(const team& all, const barrier_ref& meeting) {
    follows_rounds_ = true;
    return meeting.gather(all, [&] { return meet_for_round(meeting); });
  }

  /// The same, with the calling thread as one party.
  USHER_INLINE detail::u64 next_round(const barrier_ref& meeting) {
    follows_rounds_ = true;
    return meet_for_round(meeting);
  }

 private:
  friend struct detail::access;
  USHER_INLINE explicit work_queue_ref(const detail::queue_port& port, bool follows_rounds = false)
      : port_{port}, follows_rounds_{follows_rounds} {}

  [[nodiscard]] USHER_INLINE detail::queue_port present_port() const {
    detail::queue_port present = port_;
    if (follows_rounds_) {
      detail::require_own_kind(port_.at.to);
      present.round = detail::load(&port_.state().met_round);
    }
    return present;
  }

  [[nodiscard]] USHER_INLINE detail::reply vote(const barrier_ref& meeting) const {
    return meeting.arrive_and_vote(port_.at.to, detail::queue_op::next_round);
  }

  [[nodiscard]] USHER_INLINE detail::u64 meet_for_round(const barrier_ref& meeting) const {
    using namespace detail;
    const reply answer = vote(meeting);
    require(port_.at.to, prepare(port_.at));
    note_round(port_, answer);
    const bool ends = (answer.extra & (round_flag::was_cancelled | round_flag::must_stop)) != 0;
    return ends ? 0 : bit_cast<round_news>(answer.value).tasks;
  }

  template <class Run>
  USHER_INLINE static void check_run() {
    static_assert(detail::takes<Run, const T&, worker<T>&>,
                  "drain needs a function that takes a const T& and an usher::worker<T>&");
  }

  template <task_scope Scope, class Run>
  USHER_INLINE errc drain_within(detail::u64 budget, Run& run) const {
    using namespace detail;
    check_run<Run>();
    require_own_kind(port_.at.to);
    // Slow paths take this copy's address, which leaves the caller's parameters in registers.
    const queue_port queue = present_port();
    USHER_BLOCK_SHARED workspace_table<Scope> workspaces;
    return drain_loop<T>{queue, workspaces.mine()}.template run_round<Scope>(whole_warp::here(),
                                                                             budget, run);
  }

  detail::queue_port port_{};
  bool follows_rounds_ = false;
};

/// One participant's handle on an open `producer<T>`: the right to push from outside a task.
template <class T>
class producer_ref {
 public:
  /// Refers to nothing, until a ref is assigned to it.
  producer_ref() = default;

  /// Adds a task: `ok`, `full`, `closed` or a fault. Lanes that push together share one trip.
  USHER_INLINE status try_push(const T& task) const {
    return detail::outcome(port_.at.to, send(detail::anywhere, task));
  }

  /// Adds a task, and fails if `try_push` would not return `ok`.
  USHER_INLINE void push(const T& task) const {
    detail::require(port_.at.to, send(detail::anywhere, task));
  }

  /// Adds a task that only the participant with this `index()` runs. It is never stolen.
  USHER_INLINE void push_to(unsigned participant, const T& task) const {
    detail::require_index(port_.at.to, participant, detail::max_participants);
    detail::require(port_.at.to, send(participant, task));
  }

 private:
  friend struct detail::access;
  USHER_INLINE producer_ref(const detail::queue_port& port, detail::u32 token)
      : port_{port}, token_{token} {}

  USHER_INLINE errc send(detail::u32 destination, const T& task) const {
    detail::require_own_kind(port_.at.to);
    return detail::send_each(detail::lanes::active(), port_, task,
                             {0, destination, detail::sender::producer, false, token_});
  }

  detail::queue_port port_{};
  detail::u32 token_ = 0;
};

}  // namespace usher
