// The kernel's view of a lock, and of an array of them.
#pragma once

#include <usher/detail/cohort.hpp>
#include <usher/duration.hpp>

namespace usher {

/// One participant's handle on a `mutex`, or on one lock of a `mutex_array`. The lock is not
/// recursive. An unlock orders plain data in buffers before the next lock, on any participant.
class mutex_ref {
 public:
  /// Refers to nothing, until a ref is assigned to it.
  mutex_ref() = default;

  /// Waits for the lock. Fails with `owner_died` if its holder failed.
  USHER_INLINE void lock() const { detail::require(at_.to, detail::lock(at_, index_, in_array_)); }

  /// Takes the lock if it is free: `ok`, `busy`, `owner_died` or another fault.
  USHER_INLINE status try_lock() const {
    return detail::outcome(at_.to, detail::try_lock(at_, index_, 0));
  }

  /// Waits at most `limit`: `ok`, `timed_out`, `owner_died` or another fault.
  USHER_INLINE status try_lock_for(duration limit) const {
    const detail::u64 deadline = detail::deadline_after(limit.in_nanoseconds());
    return detail::outcome(at_.to, detail::try_lock(at_, index_, deadline));
  }

  /// Releases the lock. Fails with `not_held` unless the calling thread holds it.
  USHER_INLINE void unlock() const {
    detail::require(at_.to, detail::unlock(at_, index_, detail::lock_op::release));
  }

 private:
  friend struct detail::access;
  friend class mutex_array_ref;
  friend class lock_guard;
  friend class block_lock_guard;

  USHER_INLINE explicit mutex_ref(const detail::binding& at, detail::u32 index = 0,
                                  bool in_array = false)
      : at_{at}, index_{index}, in_array_{in_array} {}

  /// Ends a guard's hold. If an exception cut the section short, the next taker is told.
  USHER_INLINE void end_hold(int exceptions_before) const {
    const bool unwinding = detail::exceptions_in_flight() > exceptions_before;
    const errc cause = detail::unlock(
        at_, index_, unwinding ? detail::lock_op::abandon : detail::lock_op::release);
    if (cause != errc::ok && at_.to.host == 0) detail::record(at_.to, {cause, at_.to.handle, 0});
  }

  detail::binding at_{};
  detail::u32 index_ = 0;
  bool in_array_ = false;
};

/// One participant's handle on a `mutex_array`.
class mutex_array_ref {
 public:
  /// Refers to nothing, until a ref is assigned to it.
  mutex_array_ref() = default;

  /// The number of locks.
  [[nodiscard]] USHER_INLINE detail::u64 size() const { return size_; }

  /// The lock at `index`. An index past the end fails with `out_of_range`.
  USHER_INLINE mutex_ref operator[](detail::u64 index) const {
    detail::require_index(at_.to, index, size_);
    return mutex_ref{at_, static_cast<detail::u32>(index), true};
  }

 private:
  friend struct detail::access;
  USHER_INLINE mutex_array_ref(const detail::binding& at, detail::u64 size)
      : at_{at}, size_{size} {}

  detail::binding at_{};
  detail::u64 size_ = 0;
};

/// Holds a lock for a scope. If an exception leaves the scope, the next taker gets `owner_died`.
class [[nodiscard]] lock_guard {
 public:
  /// Waits for a `mutex_ref`, or on the host a `mutex`.
  template <class Lock>
  USHER_INLINE explicit lock_guard(const Lock& lock) : lock_{static_cast<const mutex_ref&>(lock)} {
    lock_.lock();
  }
  // NOLINTNEXTLINE(bugprone-exception-escape): a bad ref would have thrown in the constructor
  USHER_INLINE ~lock_guard() { lock_.end_hold(exceptions_); }

  lock_guard(const lock_guard&) = delete;
  lock_guard& operator=(const lock_guard&) = delete;

 private:
  mutex_ref lock_;
  int exceptions_ = detail::exceptions_in_flight();
};

/// Holds a lock for a whole block. Every thread of the block constructs and destroys it together,
/// as for `__syncthreads`. On a CPU participant a block is one thread.
class [[nodiscard]] block_lock_guard {
 public:
  /// Waits for a `mutex_ref`, or on the host a `mutex`.
  template <class Lock>
  USHER_INLINE explicit block_lock_guard(const Lock& lock)
      : lock_{static_cast<const mutex_ref&>(lock)} {
    // The block's other threads may still want the lock for themselves, and could not get here.
    require_whole_block();
    if (detail::block::rank() == 0) lock_.lock();
    require_whole_block();
  }

  // NOLINTNEXTLINE(bugprone-exception-escape): a bad ref would have thrown in the constructor
  USHER_INLINE ~block_lock_guard() {
    if (detail::on_gpu) require_whole_block();
    if (detail::block::rank() == 0) lock_.end_hold(exceptions_);
  }

  block_lock_guard(const block_lock_guard&) = delete;
  block_lock_guard& operator=(const block_lock_guard&) = delete;

 private:
  USHER_INLINE void require_whole_block() const { detail::require_whole_block(lock_.at_.to); }

  mutex_ref lock_;
  int exceptions_ = detail::exceptions_in_flight();
};

}  // namespace usher
