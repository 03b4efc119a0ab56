// Strips combine the adds of many warps to one array. The arbiter then has one request for 128
// neighbouring elements, however many lanes add to them. crowd.hpp says when that pays.
//
// A strip is in the participant's own memory. Each of its elements has a join word and a result,
// which work as those of a funnel do; see funnel.hpp. They go through their batches together, so
// one group of lanes is the delegate for all of them.
//
// Invariants
//  1. A lane joins its element's open batch with one atomic add, and waits for that batch's result.
//     So no add that has returned is left in this memory, where a failure would lose it.
//  2. The strip's `turn` is the epoch of the open batch, shifted, just when the batch before has
//     been sent and read by all. Only then can a member claim the strip, by adding `strip_claim`.
//     As the delegate it adds the number of members, and once it has written the results
//     `strip_claim` again, which carries into the next epoch. Each member takes one off as it
//     reads.
//  3. The delegate closes the batch only when it has a slot. Slots go in order of arrival, so every
//     strip is sent about once a lap, with all that has gathered in the lap.
//  4. A delegate waits for nothing but its slot and the arbiter. It claims one strip at a time, and
//     only one on which a lane of its own waits.
#pragma once

#include <usher/detail/funnel.hpp>

namespace usher::detail {

inline constexpr u32 strip_turn_shift = epoch_shift - 32;
inline constexpr u32 strip_claim = 1U << (strip_turn_shift - 1);

/// A join word counts fewer members than this, so a participant with more threads has no strips.
inline constexpr u32 strip_member_limit = 1U << (epoch_shift - member_shift);
/// With amounts up to this, of either sign, their sum fits a request's field.
inline constexpr u64 most_strip_amount = strip_bias / strip_member_limit;

/// What the callers of a batch have in common. A `posted` add needs no old value.
enum class add_form : u8 { posted, relaxed, ordered };

/// One lane's add.
struct element_add {
  u32 index;
  u32 array_size;
  u64 amount;
  add_form form;
};

/// The state of one lane's add. Its steps are out of line and share this, so that a kernel holds
/// the registers of only one; see "Registers" in docs/architecture.md.
template <class Lanes>
struct strip_call {
  Lanes group;
  port to;
  element_add own;
  u64 old;  // the amounts of the members before this one, until its result has come
  u32 epoch;
  errc outcome;  // `retry` until then, and `busy` if the arbiter has declined
  u32 claimed;   // the strip of which the group is the delegate
  u32 claimed_epoch;

  [[nodiscard]] USHER_INLINE bool is_ordered() const { return own.form == add_form::ordered; }
  [[nodiscard]] USHER_INLINE strip& own_strip() const {
    return to.self->strips[own.index / strip_elements];
  }
  [[nodiscard]] USHER_INLINE u32 free_turn() const { return epoch << strip_turn_shift; }
};

/// All who use a participant's strips at one time add to the same array, in the same form. It has
/// no more elements than those.
template <class Lanes>
USHER_INLINE void join_strip(strip_call<Lanes>& c) {
  if (c.is_ordered()) fence_local();  // pairs with the system fence in send_batches
  const batch joined{
      fetch_add(&c.own_strip().joins[c.own.index % strip_elements], joining(c.own.amount))};
  c.old = joined.sum();
  c.epoch = joined.epoch();
  // No batch is ever that full. The test keeps the lane's first look at the strip behind its join,
  // so that it cannot see the tag of some epochs ago.
  c.outcome = joined.members() != strip_member_limit - 1 ? errc::retry : errc::protocol_error;
}

/// Takes the results that have come. Returns the lanes that wait for a strip which can be claimed.
template <class Lanes>
USHER_INLINE u32 look_at_strips(strip_call<Lanes>& c) {
  bool has_come = false;
  bool is_free = false;
  if (c.outcome == errc::retry) {
    const u64 word = load(narrow_word(c.own_strip().results, c.own.index % strip_words));
    is_free = load(&c.own_strip().turn) == c.free_turn();
    has_come = word >> 62 == ((c.epoch + 1) & tag_mask);
    if (has_come) {
      const u64 field = strip_field(word, c.own.index / strip_words % 2);
      c.old += field - strip_bias;
      c.outcome = field == 0 ? errc::busy : errc::ok;
    }
  }
  if (any_of(c.group, has_come)) {
    if (c.is_ordered()) fence_local();  // pairs with the first fence in publish_results
    const Lanes readers = c.group.match(has_come ? c.own.index / strip_elements : ~0U);
    if (has_come && leads(readers)) add(&c.own_strip().turn, 0 - size_of(readers));
  }
  return c.group.ballot(is_free && !has_come);
}

/// Waits until the group has claimed a strip, and returns true; or until no lane waits any more.
template <class Lanes>
USHER_OUTLINE bool await_strips(strip_call<Lanes>& c) {
  waiter wait;
  keep_in_memory(wait);
  for (;;) {
    if (const u32 free = look_at_strips(c); free != 0) {
      const u32 chosen = highest_bit(free);
      const bool has_claimed =
          c.group.lane() == chosen &&
          compare_swap(&c.own_strip().turn, c.free_turn(), c.free_turn() + strip_claim);
      if (!any_of(c.group, has_claimed)) continue;
      c.group.sync();  // the other lanes' accesses follow that acquire
      c.claimed = c.group.shuffle(c.own.index / strip_elements, chosen);
      c.claimed_epoch = c.group.shuffle(c.epoch, chosen);
      return true;
    }
    if (all_of(c.group, c.outcome != errc::retry)) return false;
    // About a twentieth of a lap. A crowd that looks more often slows its delegates.
    const u32 nanoseconds = 1000 + c.own.array_size / strip_elements * 8;
    if (const errc cause = wait.pause(c.group, c.to, nanoseconds); cause != errc::ok)
      c.outcome = cause;
  }
}

/// Closes the batches of the claimed strip, and writes their sums into a slot.
template <class Lanes>
USHER_INLINE void send_batches(const strip_call<Lanes>& c, u32 which, slot_tags tags) {
  const auto close = [&c](u32 element) {
    return batch{exchange(&c.to.self->strips[c.claimed].joins[element],
                          u64{c.claimed_epoch + 1} << epoch_shift)};
  };
  u32 cell = rank_in(c.group);
  USHER_NO_UNROLL
  do {
    const batch closed[] = {close(2 * cell), close(2 * cell + strip_words), close(2 * cell + 1),
                            close(2 * cell + 1 + strip_words)};
    const auto word = [&](u32 low) {
      return u64{tags.cell(cell)} << 62 |
             strip_word(closed[low].sum() + strip_bias, closed[low + 1].sum() + strip_bias);
    };
    const line sums{word(0), word(2)};
    add(&c.to.self->strips[c.claimed].turn,
        closed[0].members() + closed[1].members() + closed[2].members() + closed[3].members());
    if (c.is_ordered()) fence_system();  // pairs with the arbiter's load of this cell
    wire_store(&slot_lines::of(*c.to.wire, which).cells[cell], sums);
    cell += size_of(c.group);
  } while (cell < slot_cells);
  c.group.sync();
  if (!leads(c.group)) return;
  const u64 needs = c.own.form == add_form::posted ? 0 : needs_old_values;
  wire_store(slot_lines::of(*c.to.wire, which).head,
             encode(tags.head, {pack(request_head{c.to.handle, atomic_op::add, strip_mark}),
                                needs | u64{c.claimed} * strip_elements}));
}

/// Copies the arbiter's answer into the strip, with the batch's own tag. As in `call_together`, all
/// lanes look at one line until that has come.
template <class Lanes>
USHER_INLINE errc publish_results(const strip_call<Lanes>& c, u32 which, slot_tags tags) {
  bool has_begun = false;
  spin_for(answer_delay);
  waiter wait;
  u32 first = 0;
  keep_in_memory(wait, first, has_begun);
  while (first < slot_cells) {
    const u32 cell = smaller(has_begun ? first + rank_in(c.group) : 0, slot_cells - 1);
    const line seen =
        look_at_answer(&slot_lines::of(*c.to.wire, which).answers[cell],
                       c.is_ordered() ? memory_order::acquire : memory_order::relaxed);
    if (!all_of(c.group, has_tag(seen, tags.cell(cell)))) {
      if (const errc cause = wait.pause(c.group, c.to, 0); cause != errc::ok) return cause;
    } else if (has_begun) {
      if (c.is_ordered()) fence_local();  // pairs with the fence in look_at_strips
      const u64 retag = u64{tags.cell(cell) ^ (c.claimed_epoch + 1)} << 62;
      store(&c.to.self->strips[c.claimed].results[cell],
            line{seen.first ^ retag, seen.second ^ retag});
      first += size_of(c.group);
    } else {
      has_begun = true;
    }
  }
  return errc::ok;
}

/// The delegate's part.
template <class Lanes>
USHER_OUTLINE void send_strip(strip_call<Lanes>& c) {
  held_slot slot = take_slot(c.group, c.to, 0);
  keep_in_memory(slot);
  if (slot.turn == no_turn) {
    c.outcome = check_health(c.to);
    return;
  }
  const slot_tags tags = tags_of(slot.turn).after(slot_cells);
  send_batches(c, slot.which, tags);
  if (const errc cause = publish_results(c, slot.which, tags); cause != errc::ok) {
    c.outcome = cause;
    return;
  }
  c.group.sync();
  if (!leads(c.group)) return;
  pass_slot(c.to, slot.which, next_turn(slot.turn, tags));
  fence_local();  // pairs with the next claim: a result that nobody reads must not land late
  add(&c.to.self->strips[c.claimed].turn, strip_claim);
}

}  // namespace usher::detail
