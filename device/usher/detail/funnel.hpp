// A funnel combines the calls of many warps on one atomic into one trip to the arbiter.
//
// Callers gather in a batch, as its members. The first to join is the delegate: it closes the
// batch, sends the total, and writes the atomic's old value into a result cell. Each member's own
// result is that value, combined with the operands of the members before it. Batches are numbered
// by an epoch, and take the funnel's result cells in turn, so four can be under way at once.
// All of this is in the participant's own memory.
//
// Invariants
//  1. A caller joins the open batch with one atomic add on `join`. The word that comes back tells
//     it the batch's epoch, whether it is the first, and the sum of the amounts before its own.
//  2. The delegate closes the batch by exchanging `join` before it sends anything. A later caller
//     lands in the next batch, so each call takes effect between its start and its return.
//  3. A batch is closed only when every member of its cell's previous batch has read that result.
//     Otherwise a slow member could find its result overwritten, and wait for ever.
//  4. While a delegate waits for its cell, its batch grows: batches are as large as the load is.
//
// A call is `ordered` if its memory order is not relaxed. Such a member releases and acquires at
// device scope, and its delegate does so at system scope for the whole batch.
#pragma once

#include <usher/detail/arithmetic.hpp>
#include <usher/detail/call.hpp>

namespace usher::detail {

inline constexpr u32 batch_cells = 4;
/// The most pairs of funnels for adds. With more, their cells would queue for call slots.
inline constexpr u32 most_funnels = queued_slots / batch_cells;

/// Where the members of a batch of funnel_update fold their operands.
struct batch_total {
  u64 folded;
  u32 contributed;  // members that have done so
  u32 ordered;      // one of them needs the fences
};

/// A result cell is an element of `results` and one of `readers`. A funnel starts in the middle of
/// a cache line, so that the crowd that polls `results` does not hold up the atomics on the rest.
struct alignas(64) funnel {
  u64 join;  // epoch (4 bits) | members (19) | sum of biased amounts (41), from the top down
  u32 readers[batch_cells];  // members that have read a result here, over all batches
  batch_total totals[2];     // batches take these in turn too
  // By the delegate: the old value, and `readers` as it will be once all have read.
  alignas(64) line results[batch_cells];
};

static_assert(sizeof(funnel) == 128);

inline constexpr u32 member_shift = 41;
inline constexpr u32 epoch_shift = 60;
/// Amounts smaller than this, of either sign, are summed in the join word itself. Each member adds
/// the bias too, so that a negative amount cannot borrow from the count of members.
inline constexpr u64 amount_bias = u64{1} << 21;

/// The join word, as a member or the closing delegate found it.
struct batch {
  u64 word;

  [[nodiscard]] USHER_INLINE u32 epoch() const { return static_cast<u32>(word >> epoch_shift); }
  [[nodiscard]] USHER_INLINE u32 members() const {
    return static_cast<u32>(word >> member_shift) & 0x7'ffff;
  }
  [[nodiscard]] USHER_INLINE u64 sum() const {
    return (word & low_bits(member_shift)) - members() * amount_bias;
  }
  /// The tag of this batch's result. That of the cell's previous batch is one less.
  [[nodiscard]] USHER_INLINE u32 tag() const { return epoch() / batch_cells + 1; }
  [[nodiscard]] USHER_INLINE u32 cell() const { return epoch() % batch_cells; }
  [[nodiscard]] USHER_INLINE batch_total& total(funnel& f) const { return f.totals[epoch() % 2]; }
  /// The batch that had this one's total last.
  [[nodiscard]] USHER_INLINE batch two_before() const { return {word - (u64{2} << epoch_shift)}; }
};

/// An integer operand, sign-extended.
template <class T>
USHER_INLINE constexpr u64 amount_of(u64 operand) {
  return (operand ^ sign_bit<T>)-sign_bit<T>;
}

/// What a member adds to the join word.
USHER_INLINE constexpr u64 joining(u64 amount) {
  return (u64{1} << member_shift) + amount_bias + amount;
}

USHER_INLINE batch join_batch(funnel& f, u64 amount) {
  return {fetch_add(&f.join, joining(amount))};
}

/// What the first member of a batch knows.
struct delegate {
  funnel* f;
  batch mine;
  batch closed{};   // the final join word
  u32 readers = 0;  // of the cell, over the batches before this one
};

/// Waits until the cell's previous result has been written and read by all, and then closes the
/// batch.
USHER_INLINE errc close_batch(const port& to, delegate& d) {
  for (waiter wait;;) {
    const line previous = load(&d.f->results[d.mine.cell()]);
    const u32 readers = load(&d.f->readers[d.mine.cell()]);
    if (has_tag(previous, d.mine.tag() - 1) && decode(previous).meta == readers) {
      d.readers = readers;
      d.closed = {exchange(&d.f->join, u64{d.mine.epoch() + 1} << epoch_shift)};
      return errc::ok;
    }
    if (const errc cause = wait.pause(to, 0); cause != errc::ok) return cause;
  }
}

/// Takes a closed batch to the arbiter, and writes the old value into its cell.
USHER_INLINE reply send_batch(const port& to, const delegate& d, atomic_op code, u64 operand,
                              bool ordered) {
  // Each cell has a call slot that it always uses. That choice needs nothing from `d.closed`, so
  // the wait for the slot can overlap the exchange in close_batch, if `d` is in registers.
  // Relaxed and ordered funnels alternate, and a kernel mostly uses one sort, so two share slots.
  const u32 pair = static_cast<u32>(reinterpret_cast<u64>(d.f) / (2 * sizeof(funnel)));
  const u32 spread = pair % most_funnels * batch_cells + d.mine.cell();
  const memory_order order = ordered ? memory_order::acq_rel : memory_order::relaxed;
  const reply answer = call_together(solo{}, to, code, {0, operand}, order, spread);
  // The members learn of a failure from the participant's failure word.
  if (answer.code != errc::ok) return {record(to, {answer.code, to.handle, answer.extra})};
  if (ordered) fence_local();  // pairs with the load_acquire in await_batch
  const u32 readers = d.readers + d.closed.members() - 1;
  store(&d.f->results[d.mine.cell()], encode(d.mine.tag(), {readers, answer.value}));
  return answer;
}

/// A crowd that polls slows the delegate, whose own accesses go to the same line, so its members
/// first nap. Under a steady load that makes a crowd, an answer takes longer than this.
inline constexpr u32 steady_crowd_nap = 3'000;
/// A longer one is taken in two steps. In one, 3 µs gave the same rate as 2.
inline constexpr u32 crowd_nap_step = 1'000;

/// Waits for the delegate, and returns the value from before the whole batch.
USHER_INLINE reply await_batch(const port& to, funnel& f, batch mine, bool ordered,
                               u32 crowd_nap = steady_crowd_nap) {
  if (mine.members() >= 16) {
    nap(0, smaller(crowd_nap, crowd_nap_step));
    if (crowd_nap > crowd_nap_step) nap(0, crowd_nap - crowd_nap_step);
  }
  for (waiter wait;;) {
    if (const errc cause = wait.pause(to, 200); cause != errc::ok) return {cause};
    line seen = load(&f.results[mine.cell()]);
    if (!has_tag(seen, mine.tag())) continue;
    if (ordered) seen = load_acquire(&f.results[mine.cell()]);
    add(&f.readers[mine.cell()], 1U);
    return {errc::ok, 0, decode(seen).value};
  }
}

/// The delegate's part of funnel_add.
USHER_OUTLINE reply send_sum(port to, funnel& f, batch mine, atomic_op code, bool ordered) {
  delegate d{&f, mine};
  if (const errc cause = close_batch(to, d); cause != errc::ok) return {cause};
  return send_batch(to, d, code, d.closed.sum(), ordered);
}

/// Adds a small amount and returns the old value. An integer is loaded by adding zero. A
/// floating-point value is loaded with `atomic_op::load` as the `code`, and never added to here.
/// All callers of one funnel pass one `code` and one `ordered`.
USHER_INLINE reply funnel_add(const port& to, funnel& f, atomic_op code, u64 amount, bool ordered) {
  if (ordered) fence_local();  // pairs with the delegate's system fence, after it closes the batch
  const batch mine = join_batch(f, amount);
  if (mine.members() == 0) return send_sum(to, f, mine, code, ordered);
  reply answer = await_batch(to, f, mine, ordered);
  answer.value += mine.sum();
  return answer;
}

/// The delegate's part of funnel_update: closes the batch, waits for its members' operands, and
/// sends their total.
template <class T>
USHER_INLINE reply send_total(const port& to, funnel& f, batch mine, atomic_op code) {
  delegate d{&f, mine};
  if (const errc cause = close_batch(to, d); cause != errc::ok) return {cause};
  batch_total& gathered = mine.total(f);
  // The acquire pairs with the fence in funnel_update.
  for (waiter wait; load_acquire(&gathered.contributed) != d.closed.members();) {
    if (const errc cause = wait.pause(to, 0); cause != errc::ok) return {cause};
  }
  const bool ordered = exchange(&gathered.ordered, 0U) != 0;
  const u64 total = exchange(&gathered.folded, u64{0});
  store(&gathered.contributed, 0U);
  // Pairs with the load_acquire in funnel_update: who sees this result finds the total cleared.
  fence_local();
  // A total of zero changes nothing, so a load will do. For a floating-point minimum or maximum it
  // must be one: zero would turn back into a NaN, which must not be stored.
  const bool nothing = total == 0 && code != atomic_op::add;
  return send_batch(to, d, nothing ? atomic_op::load : code, accumulated<T>(code, total), ordered);
}

/// Applies any associative operation, and returns the old value. The operand does not fit the join
/// word, so a member first joins and then folds it into the batch's total. Members take effect in
/// the order of those folds. All callers of one funnel pass one `code`.
template <class T>
USHER_OUTLINE reply funnel_update(port to, funnel& f, atomic_op code, u64 operand, bool ordered) {
  const batch mine = join_batch(f, 0);
  batch_total& gathered = mine.total(f);
  // The total is free once its last batch has a result. That result stays for now, since the next
  // batch in its cell needs this one's.
  const batch last = mine.two_before();
  for (waiter wait; !has_tag(load_acquire(&f.results[last.cell()]), last.tag());) {
    if (const errc cause = wait.pause(to, 200); cause != errc::ok) return {cause};
  }
  const u64 earlier = accumulate<T>(code, &gathered.folded, operand);
  if (ordered) store(&gathered.ordered, 1U);
  fence_local();  // pairs with the load_acquire in send_total
  add(&gathered.contributed, 1U);
  reply answer =
      mine.members() == 0 ? send_total<T>(to, f, mine, code) : await_batch(to, f, mine, ordered);
  if (earlier != 0) answer.value = apply<T>(code, answer.value, accumulated<T>(code, earlier));
  return answer;
}

}  // namespace usher::detail
