// Taking chunks of a work_range, for threads that each have indices of their own.
//
// The arbiter keeps one counter, and a take moves it on. Whatever is taken is visited, even after a
// cancel or a deadline. So once all callers have left, the counter alone says what is done.
#pragma once

#include <usher/detail/combine.hpp>
#include <usher/detail/unwinding.hpp>

namespace usher::detail {

enum class range_op : u8 {
  take = static_cast<u8>(atomic_op::add),  // it travels through an atomic's funnels
  reset = 16,                              // the value is the first index of the new round
  abandon = 17,                            // indices were taken, and will not be visited
  cancel = 18,
  progress = 19,
  next_round = 20,             // the value is the barrier's identity
  next_round_with_share = 21,  // the same, and the reply is a `first_share`
};

/// The indices that a team is dealt as a round opens: one a thread, so its first chunks take no
/// trip. Before it arrives, the team posts its size. The arbiter deals to all teams at the first
/// vote, and so can tell each whether that was all.
struct first_share {
  u64 bits;  // the first index; or if it was all, the complement of that one's distance to the end

  USHER_INLINE static first_share of(u64 begin, bool was_all, u64 size) {
    return {was_all ? ~(size - smaller(begin, size)) : begin};
  }
  [[nodiscard]] USHER_INLINE bool was_all() const { return bits >> 63 != 0; }
  [[nodiscard]] USHER_INLINE u64 begin(u64 size) const { return was_all() ? size - ~bits : bits; }
};

/// What a take from a cancelled range returns, or a little more for the members of a batch. The
/// counter itself stops at 2^63.
inline constexpr u64 cancel_mark = u64{3} << 62;

/// Why a caller leaves, given a position past the end of the range. `never` stands for a deadline.
USHER_INLINE errc range_outcome(u64 position) {
  if (position == never) return errc::timed_out;
  return position >= cancel_mark ? errc::cancelled : errc::finished;
}

USHER_INLINE void abandon_range(port to) { call(to, range_op::abandon, {}, memory_order::relaxed); }

/// Callers aim for chunks of about this many nanoseconds: long beside a trip, short beside a run.
inline constexpr u64 chunk_time = 100'000;
inline constexpr u64 short_chunk_time = chunk_time / 8;

/// A range's local state starts with this, where an atomic keeps the entry of `load_cached`.
struct chunk_state {
  alignas(16) u32 end_mark;
};

/// Whether the first takes of several participants' grids, if they are like this one, will use the
/// range up between them.
USHER_INLINE bool lasts_one_wave(port to, u64 size, u64 parts) {
  require_own_kind(to);
  const u64 threads = u64{block::count()} * block::size();
  return on_gpu && size >> 32 == 0 && threads < size &&
         size * to.self->resident_threads <= threads * (parts / 4) * warp_width;
}

/// A group's takes, from its entry into the range until it leaves.
///
/// A group's last take only tells it that the range has ended, which it may learn from another.
/// A delegate whose batch reaches the end changes the participant's `end_mark` before it leaves. No
/// round starts while a caller is inside, so a change during the group's own stay speaks of its own
/// round.
///
/// If the range lasts one wave, only the batches that are served last reach its end, and the other
/// participants would all need a second trip. So in each, one warp sets out a little late, and the
/// rest wait a little for its news. Only speed depends on either delay.
class chunk_taker {
 public:
  chunk_taker() = default;

  template <class Lanes>
  USHER_INLINE chunk_taker(Lanes group, const binding& at, bool is_one_wave)
      : expects_news_{is_one_wave} {
    require_own_kind(at.to);
    require(at.to, by_leader(group, [&] { return prepare(at); }));
    first_mark_ = load(mark_of(at));
    if (expects_news_ && warp_identity() == 0) spin_for(late_start);
  }

  /// Returns the chunk's first index, or a position past the end for `range_outcome`.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE u64 take(Lanes group, const binding& at, u64 count, u64 size) const {
    return require(at.to, by_leader(group, [&] { return ask<Lanes>(at, count, size); }));
  }

  template <class Lanes>
  [[nodiscard]] USHER_INLINE bool has_heard_of_end(Lanes group, const binding& at) const {
    return any_of(group, load(mark_of(at)) != first_mark_);
  }

  /// Whether the group may leave without another take. That take would also tell of a peer that
  /// failed during the chunk, so only a GPU leaves it out, and only if the chunk `took` no longer
  /// than a few trips.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE bool is_done(Lanes group, const binding& at, u64 took, bool had_last) {
    const u32 patience = expects_news_ ? wait_for_news : 0;
    expects_news_ = false;
    const bool may_leave = on_gpu && took < short_chunk_time;
    for (const u32 start = cycles(); may_leave; nap(0, 200)) {
      if (had_last || has_heard_of_end(group, at)) return true;
      if (any_of(group, cycles() - start >= patience)) break;
    }
    return false;
  }

 private:
  // In cycles.
  static constexpr u32 late_start = 3'000;
  static constexpr u32 wait_for_news = 5'000;

  /// As funnel_add, but the delegate's part is inline, which saves registers, and looks for the
  /// end.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE reply ask(const binding& at, u64 count, u64 size) const {
    // Host threads share no batch. A chunk too large for one comes only of a trivial `visit`.
    if (at.to.host != 0 || count >= amount_bias) {
      // Lanes that take for themselves may share a trip. A group's leader has nobody to share with.
      if constexpr (stl::is_same_v<Lanes, solo>) {
        return call_scattered(lanes::active(), at.to, range_op::take, {0, count},
                              memory_order::relaxed);
      } else {
        return call(at.to, range_op::take, {0, count}, memory_order::relaxed);
      }
    }
    funnel& f = nearest_add_funnel(at, false);
    const batch mine = join_batch(f, count);
    if (mine.members() != 0) {
      // Takes come in bursts, which find the arbiter idle, so their answers are quick.
      reply first = await_batch(at.to, f, mine, false, 1'000);
      first.value += mine.sum();
      return first;
    }
    const reply closed = close_batch(at.to, f, mine);
    if (closed.code != errc::ok) return closed;
    const u64 total = batch{closed.value}.sum();
    const reply first = send_batch(at.to, f, mine, closed, atomic_op::add, total, false);
    if (first.code == errc::ok && first.value + total >= size && first.value < cancel_mark) {
      store(mark_of(at), first_mark_ + 1);
      fence_local();  // the store must not land in a later round
    }
    return first;
  }

  USHER_INLINE static u32* mark_of(const binding& at) {
    return &reinterpret_cast<chunk_state*>(at.state)->end_mark;
  }

  u32 first_mark_ = 0;
  bool expects_news_ = false;
};

/// A chunk starts at one index a lane, grows while chunks are quick, and is never more than one
/// part in `parts` of what is `left` for a warp. The last one `took` this many nanoseconds.
USHER_INLINE u64 next_chunk(u64 chunk, u64 width, u64 took, u64 left, u64 parts) {
  u64 each = chunk / width;
  if (took < chunk_time) each *= took < short_chunk_time ? 4 : 2;
  if (took > 4 * chunk_time) each /= 2;
  return larger(smaller(each, left / (parts * warp_width)), u64{1}) * width;
}

/// Takes chunks from a shared counter until it passes `size`. The first is taken whatever the
/// budget, so that each call gets something done.
template <class Lanes, class Run>
USHER_INLINE errc share_range(Lanes group, const binding& at, u64 size, u64 parts, u64 budget,
                              Run run, bool is_first_wave = true) {
  chunk_taker taker{group, at, is_first_wave && lasts_one_wave(at.to, size, parts)};
  const u64 width = size_of(group);
  const u64 deadline = budget == never ? never : now() + budget;
  for (u64 chunk = width;;) {
    const u64 begin = taker.take(group, at, chunk, size);
    if (begin >= size) return range_outcome(begin);
    const u64 end = begin + smaller(chunk, size - begin);
    const u64 start = now();
    unwinding_guard guard{[&at] { abandon_range(at.to); }};
    run(begin, end);
    guard.dismiss();
    require_whole_group(group, at.to);
    const u64 took = from_leader(group, now() - start);
    if (taker.is_done(group, at, took, end == size)) return errc::finished;
    if (budget != never && end != size && any_of(group, now() >= deadline)) return errc::timed_out;
    chunk = next_chunk(chunk, width, took, size - end, parts);
  }
}

}  // namespace usher::detail
