// Taking tasks from a queue in a loop of one's own.
#pragma once

#include <usher/detail/queue_drain.hpp>

namespace usher {

template <class T>
class work_queue_ref;

/// One thread's access to a queue, from `join`. While it exists, the thread's participant may keep
/// tasks in its own memory, so go on calling `try_pop`; the last consumer to go hands them back.
template <class T>
class [[nodiscard]] consumer {
 public:
  /// Reports any task still held as done. If an exception is leaving, it breaks the queue instead.
  USHER_INLINE ~consumer() {
    errc cause = errc::ok;
    if (held_ != 0 && detail::exceptions_in_flight() > exceptions_) {
      detail::abandon_queue(q_);
    } else if (held_ != 0) {
      cause = detail::release_activity(q_, held_, held_);
    }
    if (cause == errc::ok) cause = detail::leave_queue(detail::solo{}, q_, 0);
    if (cause == errc::ok) return;
    if (q_.at.to.host == 0) detail::record(q_.at.to, {cause, q_.at.to.handle, 0});
    detail::abandon_queue(q_);
  }

  consumer(const consumer&) = delete;
  consumer& operator=(const consumer&) = delete;

  /// Takes a task without waiting for one: `ok`, `retry`, `empty`, `finished`, `cancelled` or a
  /// fault. The task counts as work until `done` is called.
  USHER_INLINE status try_pop(T& task) { return detail::outcome(q_.at.to, pop(task)); }

  /// Reports that one task from `try_pop` has run. Fails with `not_held` if there is none.
  USHER_INLINE void done() {
    if (held_ == 0) detail::stop(q_.at.to, errc::not_held);
    holder_.set(--held_ != 0);
    detail::require(q_.at.to, detail::release_activity(q_, 1, 1));
  }

  /// Adds a task on behalf of one that is not yet `done`: `ok`, `full`, `not_held` or a fault.
  USHER_INLINE status try_push(const T& task) { return detail::outcome(q_.at.to, add(task)); }

  /// Adds a task, as `try_push` does, and fails if that would not return `ok`.
  USHER_INLINE void push(const T& task) { detail::require(q_.at.to, add(task)); }

  /// Adds a task that only the participant with this `index()` runs, on behalf of one that is not
  /// yet `done`.
  USHER_INLINE void push_to(unsigned participant, const T& task) {
    if (held_ == 0) detail::stop(q_.at.to, errc::not_held);
    detail::require_index(q_.at.to, participant, detail::max_participants);
    detail::require(q_.at.to,
                    detail::send_directed(detail::lanes::active(), q_, participant, task, true));
  }

  /// Adds a task that only this participant runs, on behalf of one that is not yet `done`. A host
  /// thread is no participant, and gets `unsupported`.
  USHER_INLINE void push_local(const T& task) {
    if (q_.at.to.host != 0) detail::stop(q_.at.to, errc::unsupported);
    push_to(q_.at.to.self->channel_index, task);
  }

 private:
  friend class work_queue_ref<T>;

  USHER_INLINE explicit consumer(const detail::queue_port& queue)
      : q_{queue}, holder_{prepared(queue.at), false} {
    detail::require(q_.at.to, detail::enter_queue(q_));
  }

  USHER_INLINE static detail::port prepared(const detail::binding& at) {
    detail::require(at.to, detail::prepare(at));
    return at.to;
  }

  USHER_INLINE errc pop(T& task) {
    const errc news = detail::round_status(q_, detail::consumer_slack).code;
    if (news != errc::ok) return news;
    alignas(detail::padded<T>) char held[sizeof(detail::padded<T>)];
    errc cause = pop_from_deques({held}) ? errc::ok : pop_from_pipes({held});
    if (cause == errc::retry) cause = pop_from_host({held});
    if (cause != errc::ok) {
      // Not a wait, but the caller will loop, and on a CPU the arbiter may need this core.
      detail::nap(misses_++, 200);
      return cause;
    }
    memcpy(static_cast<void*>(&task), held, sizeof(T));
    misses_ = 0;
    ++held_;
    holder_.set(true);
    return share();
  }

  USHER_INLINE errc add(const T& task) {
    if (held_ == 0) return errc::not_held;
    detail::padded<T> copy{task};
    const errc cause = detail::spill(detail::solo{}, q_, {reinterpret_cast<char*>(&copy)}, 1,
                                     detail::sender::worker, false);
    if (cause != errc::ok) return cause;
    (void)detail::round_status(q_, detail::busy_slack);
    return share();
  }

  USHER_INLINE bool pop_from_deques(detail::task_ring to) {
    for (detail::u32 attempt = 0; attempt < 4; ++attempt) {
      // Successive misses walk over every deque.
      const detail::u32 step = attempt == 0 ? 0 : misses_ * 3 + attempt;
      const detail::deque_view view =
          detail::view_deque(detail::solo{}, q_, (q_.nearest_deque() + step) % q_.deques);
      if (view.seen.offers(q_.round) &&
          detail::pop_from_deque(detail::solo{}, q_, view, to, 1, q_.order())) {
        return true;
      }
    }
    return false;
  }

  USHER_INLINE errc pop_from_pipes(detail::task_ring to) {
    using namespace detail;
    const u64 plan = read_pipe_status(solo{}, q_).plan;
    if (plan == 0) return errc::retry;
    return take_tray(solo{}, q_, plan, nullptr, 0,
                     [&](char* first, u32 count) {
                       const task_ring tasks{first};
                       copy_tasks(solo{}, to, tasks, 1, q_.stride);
                       if (count == 1) return errc::ok;
                       return spill(solo{}, q_, tasks.after(1), count - 1, sender::hand_back, true);
                     })
        .code;
  }

  USHER_INLINE errc pop_from_host(detail::task_ring to) {
    const detail::reply answer = detail::take_chunk(q_, 32, 32);
    if (answer.code != errc::ok) return answer.code;
    const detail::delivery got = detail::unpack_delivery(answer.value);
    const detail::task_ring chunk = detail::chunk_at(q_, got.chunk);
    detail::copy_tasks(detail::solo{}, to, chunk, 1, q_.stride);
    // What finds no room on a deque stays in the chunk, which goes back into the pool.
    const bool kept =
        got.count == 1 ||
        detail::push_to_any_deque(detail::solo{}, q_, chunk.after(1), got.count - 1, got.directed);
    return detail::post_to_queue(
        q_.at.to, kept ? detail::queue_post::release : detail::queue_post::give_back, got.chunk);
  }

  USHER_INLINE errc share() {
    if (!detail::claim_demand(q_)) return errc::ok;
    const errc cause = detail::share_from_deques(detail::solo{}, q_);
    return cause == errc::retry ? errc::ok : cause;
  }

  detail::queue_port q_;
  detail::task_holder holder_;
  detail::u32 held_ = 0;
  detail::u32 misses_ = 0;
  int exceptions_ = detail::exceptions_in_flight();
};

}  // namespace usher
