// Outcomes of calls that return one, and the causes of those that fail.
#pragma once

#include <usher/detail/config.hpp>

namespace usher {

/// What became of a call. The numbers are part of the wire protocol and never change.
enum class errc : detail::u8 {
  ok = 0,

  // Ordinary outcomes of `try_` and timed forms.
  busy = 1,       ///< The lock is held, or no permit is free.
  timed_out = 2,  ///< The time limit passed. The call left nothing behind.
  retry = 3,      ///< No task is at hand, but there may be one elsewhere.
  empty = 4,      ///< No task is queued or running anywhere, and more may still be pushed.
  full = 5,       ///< The queue is at its capacity.
  finished = 6,   ///< The queue is closed and every task has run.
  cancelled = 7,  ///< The queue was cancelled.

  // Faults.
  aborted = 16,         ///< `arbiter::abort` was called, or the arbiter is being destroyed.
  arbiter_dead = 17,    ///< The arbiter's heartbeat stopped.
  stalled = 18,         ///< Callers waited for `arbiter_options::stall_limit` with no progress.
  kernel_fault = 19,    ///< A kernel faulted, or a function threw on a CPU participant.
  owner_died = 20,      ///< The lock's holder failed without unlocking.
  peer_failed = 21,     ///< A participant or process that the call depends on failed.
  out_of_memory = 22,   ///< A reserved pool, or a table of fixed size, is full.
  cuda_error = 23,      ///< The CUDA driver refused a call, or there is none.
  system_error = 24,    ///< The operating system or MPI refused a call.
  protocol_error = 25,  ///< A slot held something that usher never writes.

  // Misuse.
  invalid_argument = 32,   ///< A size, count or name is outside its limits.
  out_of_range = 33,       ///< An index is past the end.
  not_held = 34,           ///< A lock or task was released by a thread that does not hold it.
  lock_abandoned = 35,     ///< Work ended while it held a lock.
  stale_ref = 36,          ///< A ref outlived its object.
  wrong_participant = 37,  ///< A ref was used by another participant than it was made for.
  not_resident = 38,       ///< A team's blocks cannot all run at once.
  closed = 39,             ///< A task was pushed after `close`, without an open producer.
  not_finished = 40,       ///< A queue was reset while it could still have work.
  mismatch = 41,           ///< Two sides disagree on a type, size, operation or protocol version.
  name_in_use = 42,        ///< A live arbiter, or a live object of this process, has this name.
  unsupported = 43,        ///< The object or call is not available in this setting.
};

/// The result of a `try_` or timed form: true on success, and comparable with `errc`. It is false
/// for a fault too, so retry while it is `busy` or the like, and not merely while it is false.
class [[nodiscard]] status {
 public:
  /// Wraps `code`.
  USHER_HOST_DEVICE constexpr status(errc code = errc::ok) : code_{code} {}

  /// The outcome.
  [[nodiscard]] USHER_HOST_DEVICE constexpr errc code() const { return code_; }

  /// True for a fault or misuse, which trying again does not cure.
  [[nodiscard]] USHER_HOST_DEVICE constexpr bool failed() const { return code_ >= errc::aborted; }

  /// True for `errc::ok`. Implicit, as `std::unique_lock` requires of `try_lock`.
  USHER_HOST_DEVICE constexpr operator bool() const { return code_ == errc::ok; }

  /// Compares outcomes.
  USHER_HOST_DEVICE friend constexpr bool operator==(status a, status b) {
    return a.code_ == b.code_;
  }

 private:
  errc code_;
};

}  // namespace usher
