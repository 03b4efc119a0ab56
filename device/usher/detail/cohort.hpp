// The cohort lock. A cohort is the threads of one participant that want one lock. They pass it
// among themselves in their own memory, so a contended lock costs one trip for many holders.
//
// Invariants
//  1. The arbiter grants the lock to one request at a time, first come, first served.
//  2. A participant's waiters take tickets in its own memory. Only the one whose ticket is served
//     asks the arbiter.
//  3. A holder with a local successor hands the arbiter's grant on as it serves the next ticket, at
//     device scope. After `most_hand_offs` in a row it does not, so that other participants get the
//     lock too. The last holder fences at system scope, for all of them, and releases.
//  4. `try_lock` and the timed form ask the arbiter directly, since a ticket cannot be given back.
#pragma once

#include <usher/detail/park.hpp>
#include <usher/detail/setup.hpp>

namespace usher::detail {

/// The operations of locks. A semaphore has the first two.
enum class lock_op : u8 {
  acquire = 0 | op::in_order,
  release = 1 | op::after_faults,
  abandon = 2 | op::after_faults,  // a release after which the next taker gets `owner_died`
  recover = 3,
};

inline constexpr u32 most_hand_offs = 64;

struct alignas(16) cohort {
  u32 next;     // the next ticket to give out, in the top 24 bits
  u32 serving;  // ticket being served (24 bits) | hand-offs so far (8), zero if it has no grant
  u64 holder;   // the holding thread's identity, doubled; odd if it holds no ticket
};

inline constexpr u32 ticket_step = 256;
/// Tickets count from just below their wrap point, so every run crosses it early.
inline constexpr u64 cohort_pattern = 0xffff'f000'ffff'f000;

/// Takes a ticket and waits until it is served. The reply's value is the number of hand-offs so
/// far. If that is zero, the caller has yet to get the lock from the arbiter.
USHER_INLINE reply take_ticket(port to, cohort& local) {
  const u32 mine = fetch_add(&local.next, ticket_step);
  u32 ahead = (mine - (load(&local.serving) & ~(ticket_step - 1))) / ticket_step;
  for (ticket_waiter wait{bells_for(to, &local, 1), mine / ticket_step};;) {
    // The acquire, which pairs with pass_ticket, empties the multiprocessor's cache, so only the
    // next to be served polls with it.
    const bool is_next = ahead <= 1;
    const u32 serving = is_next ? load_acquire(&local.serving) : load(&local.serving);
    ahead = (mine - (serving & ~(ticket_step - 1))) / ticket_step;
    // A destroyed lock's turn is never passed on. On a GPU the pause notices that.
    if (!on_gpu && is_stale(to)) return {errc::stale_ref};
    if (ahead == 0) {
      if (is_next) return {errc::ok, 0, serving % ticket_step};
    } else if (const errc cause = wait.pause(to, ahead, 400); cause != errc::ok) {
      return {cause};
    }
  }
}

USHER_INLINE void pass_ticket(port to, cohort& local, u32 serving, u32 hand_offs) {
  const bell_set waiting = bells_for(to, &local, 1);
  store_release(&local.serving, (serving & ~(ticket_step - 1)) + ticket_step + hand_offs);
  announce_turn(waiting, serving / ticket_step + 1);
}

/// Passes the turn on without a grant. A destroyed object's memory may be another's by now.
USHER_INLINE void give_up_ticket(port to, cohort& local, errc answer) {
  if (answer != errc::stale_ref) pass_ticket(to, local, load(&local.serving), 0);
}

USHER_INLINE cohort& cohort_at(const binding& at, u32 index) {
  return reinterpret_cast<cohort*>(at.state)[index];
}

/// Asks the arbiter once, without waiting for the lock. Neighbouring lanes share the trip.
USHER_INLINE reply try_acquire(port to, u32 index) {
  return call_scattered(lanes::active(), to, lock_op::acquire, {index}, memory_order::acquire);
}

/// Waits for the lock. With `likely_free` it first asks together with neighbouring lanes, and parks
/// only if that fails. This suits an array, where a warp's lanes want different locks.
USHER_INLINE reply lock(const binding& at, u32 index, bool likely_free) {
  if (const errc cause = prepare(at, cohort_pattern); cause != errc::ok) return {cause};
  cohort& local = cohort_at(at, index);
  reply answer = take_ticket(at.to, local);
  if (answer.code != errc::ok) return answer;
  if (answer.value == 0) {
    answer = likely_free ? try_acquire(at.to, index) : reply{errc::busy};
    if (answer.code == errc::busy) answer = call_and_wait(at.to, lock_op::acquire, {index}, never);
    if (answer.code != errc::ok) {
      give_up_ticket(at.to, local, answer.code);
      return answer;
    }
  }
  store(&local.holder, thread_identity() * 2);
  return {};
}

/// Takes the lock without a ticket: at once if `deadline` is zero, and otherwise by then.
USHER_INLINE errc try_lock(const binding& at, u32 index, u64 deadline) {
  if (const errc cause = prepare(at, cohort_pattern); cause != errc::ok) return cause;
  const reply answer = deadline == 0 ? try_acquire(at.to, index)
                                     : call_and_wait(at.to, lock_op::acquire, {index}, deadline);
  if (answer.code == errc::ok) store(&cohort_at(at, index).holder, thread_identity() * 2 + 1);
  return answer.code;
}

/// Unlocks, or with `lock_op::abandon` leaves the lock marked for its next taker. Returns only
/// misuse, such as `not_held`: any other failure has already ended the participant, and unlocking
/// runs in destructors.
USHER_INLINE errc unlock(const binding& at, u32 index, lock_op how) {
  if (const errc cause = prepare(at, cohort_pattern); cause != errc::ok) return cause;
  cohort& local = cohort_at(at, index);
  const u64 holder = load(&local.holder);
  const u32 next = load(&local.next);
  const u32 serving = load(&local.serving);
  if (holder / 2 != thread_identity()) return errc::not_held;
  store(&local.holder, u64{0});
  if (holder % 2 == 0) {
    const u32 hand_offs = serving % ticket_step;
    const bool successor = next != serving - hand_offs + ticket_step;
    const bool keeps_grant = how == lock_op::release && successor && hand_offs < most_hand_offs;
    pass_ticket(at.to, local, serving, keeps_grant ? hand_offs + 1 : 0);
    if (keeps_grant) return errc::ok;
  }
  const reply answer = call_scattered(lanes::active(), at.to, how, {index}, memory_order::release);
  if (answer.code != errc::ok && at.to.host == 0) record(at.to, {answer.code, at.to.handle, 0});
  return errc::ok;
}

}  // namespace usher::detail
