// The kernel's view of a semaphore.
#pragma once

#include <usher/detail/cohort.hpp>
#include <usher/duration.hpp>

namespace usher {

/// One participant's handle on a `counting_semaphore`. A release orders plain data in buffers
/// before the acquires that follow it.
class counting_semaphore_ref {
 public:
  /// Refers to nothing, until a ref is assigned to it.
  counting_semaphore_ref() = default;

  /// Waits for a permit and takes it.
  USHER_INLINE void acquire() const {
    detail::require(at_.to, detail::prepare(at_, detail::cohort_pattern));
    detail::cohort& queue = detail::cohort_at(at_, 0);
    // With others already waiting here, asking would only crowd out the releases.
    const bool waiters = detail::load(&queue.next) != detail::load(&queue.serving);
    detail::reply answer = waiters ? detail::reply{errc::busy} : detail::try_acquire(at_.to, 0);
    if (answer.code == errc::busy) {
      detail::require(at_.to, detail::take_ticket(at_.to, queue));
      answer = detail::call_and_wait(at_.to, detail::lock_op::acquire, {}, detail::never);
      detail::give_up_ticket(at_.to, queue, answer.code);
    }
    detail::require(at_.to, answer);
  }

  /// Takes a permit if one is free: `ok`, `busy` or a fault.
  USHER_INLINE status try_acquire() const {
    detail::require_own_kind(at_.to);
    return detail::outcome(at_.to, detail::try_acquire(at_.to, 0).code);
  }

  /// Waits at most `limit` for a permit: `ok`, `timed_out` or a fault.
  USHER_INLINE status try_acquire_for(duration limit) const {
    detail::require_own_kind(at_.to);
    const detail::u64 deadline = detail::deadline_after(limit.in_nanoseconds());
    return detail::outcome(
        at_.to, detail::call_and_wait(at_.to, detail::lock_op::acquire, {}, deadline).code);
  }

  /// Adds `count` permits. Going above 2^32 - 1 free permits fails with `invalid_argument`.
  USHER_INLINE void release(detail::u64 count = 1) const {
    detail::require_own_kind(at_.to);
    detail::require(
        at_.to, detail::call_scattered(detail::lanes::active(), at_.to, detail::lock_op::release,
                                       {0, count}, memory_order::release));
  }

 private:
  friend struct detail::access;
  USHER_INLINE explicit counting_semaphore_ref(const detail::binding& at) : at_{at} {}

  detail::binding at_{};
};

}  // namespace usher
