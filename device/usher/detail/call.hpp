// A trip to the arbiter for one lane, through a call slot, or for several, through a warp slot.
#pragma once

#include <usher/detail/narrow_request.hpp>
#include <usher/detail/ticket_lock.hpp>
#include <usher/memory_order.hpp>

namespace usher::detail {

inline constexpr u32 turn_shift = 40;

USHER_INLINE constexpr slot_tags tags_of(u64 turn) {
  return {static_cast<u32>(turn), static_cast<u32>(turn >> 32) & tag_mask,
          static_cast<u32>(turn >> 34) & 1};
}

USHER_INLINE constexpr u64 make_turn(u64 number, slot_tags tags) {
  return number << turn_shift | u64{tags.answer} << 34 | u64{tags.head} << 32 | tags.cells;
}

/// No real turn has all the bits between the tags and the ticket set.
inline constexpr u64 no_turn = never;

/// Added to a turn by a caller that found the slot taken.
inline constexpr u64 had_to_queue = u64{1} << (turn_shift - 1);

/// Waits for a ticket's turn at a slot, in the participant's own memory.
USHER_INLINE u64 await_turn(const port& to, const slot_turn& turn, u32 ticket) {
  for (ticket_waiter wait{bells_for(to, &turn, queued_slots), ticket};;) {
    const u64 serving = load(&turn.serving);
    const u32 ahead = (ticket - static_cast<u32>(serving >> turn_shift)) & 0xff'ffff;
    if (ahead == 0) return wait.has_paused() ? serving | had_to_queue : serving;
    if (wait.pause(to, ahead, 1500) != errc::ok) return no_turn;
  }
}

struct held_slot {
  u32 which;
  u64 turn;  // `no_turn` if the participant has failed
};

/// Waits for a slot. `spread` picks the call slot of a lane that is alone. The arbiter waits for
/// each warp slot in turn, so nothing but a failure of the participant may keep its request from
/// coming.
template <class Lanes>
USHER_INLINE held_slot take_slot(Lanes group, const port& to, u32 spread) {
  u64 turn = 0;
  u32 which = spread % queued_slots;
  if (leads(group)) {
    u32 ticket = fetch_add(is_alone(group) ? &to.self->turns[which].next : &to.self->next_warp, 1U);
    if (!is_alone(group)) {
      which = call_slots + ticket % warp_slots;
      ticket /= warp_slots;
    }
    turn = await_turn(to, to.self->turns[which], ticket);
  }
  return {from_leader(group, which), from_leader(group, turn)};
}

USHER_INLINE constexpr u64 next_turn(u64 turn, slot_tags used) {
  return make_turn((turn >> turn_shift) + 1, used);
}

/// Relaxed: this store depends on the answers having arrived, the next holder's accesses depend on
/// seeing it, and a GPU performs no access ahead of the branch that guards it.
USHER_INLINE void pass_slot(const port& to, u32 which, u64 next) {
  const bell_set waiting = bells_for(to, &to.self->turns[which], queued_slots);
  store(&to.self->turns[which].serving, next);
  announce_turn(waiting, static_cast<u32>(next >> turn_shift));
}

/// Writes a group's request, and returns the line on which this lane's answer arrives.
template <class Lanes>
USHER_INLINE const line* write_request(Lanes group, channel& wire, u32 which, slot_tags tags,
                                       request_head head, operands mine, u32 cell) {
  const slot_lines slot = slot_lines::of(wire, which);
  if (head.cells == narrow_mark) {
    const u64 word = encode_narrow(tags.cell(cell), mine);
    const line both{word, group.shuffle(word, group.lane() | 1)};
    if (group.lane() % 2 == 0) wire_store(&slot.cells[cell], both);
  } else if (head.cells != 0) {
    wire_store(&slot.cells[cell], encode(tags.cell(cell), {mine.index, mine.value}));
    if (head.code.has(op::two_cells)) {
      wire_store(&slot.cells[cell + 1], encode(tags.cell(cell + 1), {0, mine.second}));
    }
  }
  if (leads(group)) wire_store(slot.head, encode(tags.head, {pack(head), mine.value}));
  return head.cells == 0 ? &wire.calls[which].answer : &slot.answers[cell];
}

/// The acquire pairs with the arbiter's store of the answer.
USHER_INLINE line look_at_answer(const line* answer, memory_order order) {
  return acquires(order) ? wire_load_acquire(answer) : wire_load(answer);
}

/// The reply to a narrow request, given the line of answers that this lane has `seen`. If one is
/// long, this reads the second words, whose line is at `rest`.
template <class Lanes>
USHER_INLINE reply finish_narrow(Lanes group, const port& to, line seen, const line* rest) {
  const u32 half = rank_in(group) % 2;
  narrow_answer words{half == 0 ? seen.first : seen.second};
  if (any_of(group, words.is_long())) {
    words.second = wire_load(narrow_word(rest, half));
    // No such tag is ever written. The branch keeps the slot's release behind the load.
    if (any_of(group, words.second >> 63 != 0))
      return {record(to, {errc::protocol_error, to.handle, 0})};
  }
  return words.unpacked();
}

/// One trip. The group shares `to`, `code` and `order`, and each lane has its own operands and
/// reply. An `op::two_cells` operation takes at most 16 lanes.
template <class Lanes>
USHER_INLINE reply call_together(Lanes group, const port& to, op code, operands mine,
                                 memory_order order, u32 spread) {
  const u32 width = code.cells_per_lane();
  const bool bare = size_of(group) == 1 && width == 1 && mine.index == 0;
  const bool may_be_narrow = size_of(group) == slot_cells && width == 1 &&
                             all_of(group, fits_narrow(mine, from_leader(group, mine.value)));

  if (releases(order)) fence_system();  // pairs with the arbiter's load of this lane's request
  const auto [which, turn] = take_slot(group, to, spread);
  if (turn == no_turn) return {check_health(to)};

  // A long answer takes one more read over the bus, which only a crowd can hide.
  const bool is_crowded = (turn & had_to_queue) != 0;
  const bool goes_narrow = may_be_narrow && is_crowded;
  const u32 cells = bare ? 0 : size_of(group) * width;
  const request_head head{to.handle, code, goes_narrow ? narrow_mark : cells};
  const u32 cell = goes_narrow ? rank_in(group) / 2 : rank_in(group) * width;
  const slot_tags tags = tags_of(turn).after(goes_narrow ? narrow_cells : cells);
  const line* answer = write_request(group, *to.wire, which, tags, head, mine, cell);
  const u32 tag = bare ? tags.answer : tags.cell(cell);
  const u64 next = next_turn(turn, tags);
  // Under load an answer is slow to come, and each line that is polled meanwhile slows the arbiter.
  // So all lanes then look `back` at the first line, until that has come.
  u32 back = is_crowded ? cell : 0;
  line seen{};
  spin_for(answer_delay);
  for (waiter wait;;) {
    seen = look_at_answer(answer - back, order);
    const u32 answered = group.ballot(back == 0 && has_tag(seen, tag));
    if (answered == group.mask) break;
    if (answered != 0) back = 0;
    if (const errc cause = wait.pause(group, to, 0); cause != errc::ok) return {cause};
  }
  const reply result = goes_narrow ? finish_narrow(group, to, seen, answer + narrow_cells)
                                   : unpack_reply(decode(seen));
  if (leads(group)) pass_slot(to, which, next);
  return result;
}

/// A trip for the calling thread alone.
USHER_OUTLINE reply call(port to, op code, operands mine, memory_order order) {
  return call_together(solo{}, to, code, mine, order, warp_identity());
}

/// The shortest trip, for one thread with one operand: a single exchange takes a slot and gives its
/// tags. Returns `busy`, having done nothing, if another caller has that slot.
///
/// The slot also keeps the delay before the first look at the answer. Each answer that was there
/// shortens it a little, and each that was not lengthens it much, so it settles just above what
/// this machine needs. It is inline, since a call would add a twentieth to the trip.
USHER_INLINE reply try_lone_call(const port& to, op code, u64 operand, memory_order order) {
  constexpr u32 least_delay = 100;
  constexpr u32 most_delay = 3 * answer_delay / 2;
  const u32 which = (to.handle + processor_identity() / 2) % lone_slots;
  u64* const word = &to.self->lone_turns[which].word;
  const u64 turn = exchange(word, no_turn);
  if (turn == no_turn) return {errc::busy};

  if (releases(order)) fence_system();  // pairs with the arbiter's load of the request
  const slot_tags tags = tags_of(turn).after(0);
  const line* answer = write_request(solo{}, *to.wire, queued_slots + which, tags,
                                     {to.handle, code, 0}, {0, operand}, 0);
  const auto delay = static_cast<u32>(turn >> turn_shift);
  spin_for(delay);
  for (waiter wait;;) {
    const line seen = look_at_answer(answer, order);
    if (has_tag(seen, tags.answer)) {
      const u32 next =
          wait.rounds() == 0 ? larger(delay - 1, least_delay) : smaller(delay + 128, most_delay);
      store(word, make_turn(next, tags));  // relaxed, as in call_together
      return unpack_reply(decode(seen));
    }
    if (const errc cause = wait.pause(to, 0); cause != errc::ok) return {cause};
  }
}

/// Splits lanes by the participant and object that they address.
template <class Lanes>
USHER_INLINE Lanes sharing_object(Lanes present, const port& to) {
  return present.match(reinterpret_cast<u64>(to.self)).match(to.handle);
}

/// A trip that the lanes in `present` share wherever they ask the same thing of the same object.
template <class Lanes>
USHER_OUTLINE reply call_scattered(Lanes present, port to, op code, operands mine,
                                   memory_order order) {
  const u32 half = code.has(op::two_cells) ? present.lane() / 16 : 0;
  const u64 kind = code.bits | static_cast<u32>(order) << 8 | half << 16;
  return call_together(sharing_object(present, to).match(kind), to, code, mine, order,
                       warp_identity());
}

}  // namespace usher::detail
