// Requests that wait at the arbiter: for a lock, a permit, a value or a barrier.
//
// Such a request is parked: it keeps a park slot until it is answered. Requests in one slot are
// numbered, modulo 4, and the number is the tag of their lines. A caller whose deadline passes
// overwrites its request with a withdrawal and leaves at once. The arbiter then drops the request,
// or undoes it if it had been granted, and the slot is not reused until it has answered.
#pragma once

#include <usher/detail/call.hpp>

namespace usher::detail {

// A park slot's word in local memory: this while it is held, and otherwise the last number used and
// a flag.
inline constexpr u32 park_held = 1U << 2;
inline constexpr u32 park_withdrawn = 1U << 3;  // the withdrawal may not be answered yet

/// How many of the park slots a request may use. A timed request has no other way to ask, so it may
/// use all, and six are for it alone. An `in_order` request keeps its position among the waiters
/// only while it is parked, so it may use more than the rest.
USHER_INLINE u32 park_slots_for(op code, u64 deadline) {
  if (deadline != never) return park_slots;
  return code.has(op::in_order) ? park_slots - 6 : park_slots / 2;
}

/// Claims a park slot and returns its last number, or `park_held` if it is not to be had.
USHER_INLINE u32 claim_park_slot(port to, u32 which) {
  u32* word = &to.self->parks[which];
  const u32 seen = exchange(word, park_held);
  if (seen == park_held) return park_held;
  if ((seen & park_withdrawn) != 0 && !has_tag(wire_load(&to.wire->parks[which].answer), seen)) {
    store(word, seen);
    return park_held;
  }
  return seen & tag_mask;
}

/// Parks a request in a claimed slot until it is answered or `deadline` passes.
USHER_INLINE reply park_in(port to, u32 which, u32 number, op code, u64 value, message terms,
                           u64 deadline) {
  park_slot& slot = to.wire->parks[which];
  u32* word = &to.self->parks[which];
  wire_store(&slot.terms, encode(number, terms));
  wire_store(&slot.head, encode(number, {pack(request_head{to.handle, code, 0}), value}));
  spin_for(answer_delay);
  for (waiter wait;;) {
    // Read before the answer, so that a thread that was descheduled does not give up on a grant.
    const bool late = deadline != never && now() >= deadline;
    const line seen = wire_load_acquire(&slot.answer);  // pairs with the arbiter's store
    if (has_tag(seen, number)) {
      store(word, number & tag_mask);
      return unpack_reply(decode(seen));
    }
    if (late) {
      wire_store(&slot.head,
                 encode(number + 1, {pack(request_head{to.handle, slot_op::withdraw, 0}), 0}));
      fence_system();  // the withdrawal is out before the caller hears of the timeout
      store(word, ((number + 1) & tag_mask) | park_withdrawn);
      return {errc::timed_out};
    }
    if (const errc cause = wait.pause(to, 0); cause != errc::ok) return {cause};
  }
}

/// Parks a request if a slot is free. Returns `retry`, with nothing sent, if none is. The `terms`
/// are packed `park_terms`.
USHER_OUTLINE reply try_park(port to, op code, u64 value, message terms, u64 deadline,
                             u32 attempt = 0) {
  const u32 usable = park_slots_for(code, deadline);
  // Any waiter soon tries every slot, but never more than a few between naps.
  const u32 first = (deadline == never ? warp_identity() : cycles() / 64) + attempt * 4 * 7;
  for (u32 tried = 0; tried < 4; ++tried) {
    const u32 which = (first + tried * 7) % usable;
    const u32 last = claim_park_slot(to, which);
    if (last != park_held) return park_in(to, which, last + 1, code, value, terms, deadline);
  }
  return {errc::retry};
}

/// Returns `timed_out`, or the participant's failure if it has one. A short wait may end before its
/// `waiter` has checked, and a loop of such waits would then never notice.
USHER_INLINE reply timed_out(port to) {
  const errc cause = check_health(to);
  return {cause == errc::ok ? errc::timed_out : cause};
}

/// Waits until the arbiter grants a request, and acquires. With every park slot in use, an untimed
/// caller asks again and again instead, so any number of callers can wait without a deadlock.
USHER_OUTLINE reply call_and_wait(port to, op code, operands mine, u64 deadline) {
  for (waiter wait;;) {
    const reply parked =
        try_park(to, code, mine.value, pack(park_terms{mine.index}), deadline, wait.rounds());
    if (parked.code == errc::timed_out) return timed_out(to);
    if (parked.code != errc::retry) return parked;
    if (deadline == never) {
      const reply asked = call_scattered(lanes::active(), to, code, mine, memory_order::acquire);
      if (asked.code != errc::busy) return asked;
    } else if (now() >= deadline) {
      return timed_out(to);
    }
    const errc cause = wait.pause(to, 1000U << smaller(wait.rounds(), 6U));
    if (cause != errc::ok) return {cause};
  }
}

/// A limit shorter than a trip could never succeed, so it is raised to this.
inline constexpr u64 shortest_limit = 50'000;

USHER_INLINE u64 deadline_after(u64 nanoseconds) {
  return now() + larger(nanoseconds, shortest_limit);
}

}  // namespace usher::detail
