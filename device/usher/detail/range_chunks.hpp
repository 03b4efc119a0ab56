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
  next_round = 20,  // the value is the barrier's identity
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

/// A range's local state starts with this, where an atomic keeps the entry of `load_cached`.
struct chunk_state {
  alignas(16) u32 end_mark;
};

/// A group's takes, from its entry into the range until it leaves.
///
/// A group's last take only tells it that the range has ended, which it may learn from another.
/// Whoever finds the end changes the participant's `end_mark` before it leaves. No round starts
/// while a caller is inside, so a change during the group's own stay speaks of its own round.
class chunk_taker {
 public:
  chunk_taker() = default;

  template <class Lanes>
  USHER_INLINE chunk_taker(Lanes group, const binding& at) {
    require_own_kind(at.to);
    require(at.to, by_leader(group, [&] { return prepare(at); }));
    first_mark_ = load(mark_of(at));
  }

  /// Returns the chunk's first index, or a position past the end for `range_outcome`.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE u64 take(Lanes group, const binding& at, u64 count, u64 size) const {
    // Takes come in bursts, which find the arbiter idle, so their answers are quick.
    constexpr u32 crowd_nap = 2'000;
    const auto ask = [&] {
      const reply first =
          update_once<u64>(at, atomic_op::add, count, memory_order::relaxed, crowd_nap);
      if (first.code == errc::ok && first.value >= size && first.value < cancel_mark) {
        store(mark_of(at), first_mark_ + 1);
        fence_local();  // the store must not land in a later round
      }
      return first;
    };
    return require(at.to, by_leader(group, ask));
  }

  template <class Lanes>
  [[nodiscard]] USHER_INLINE bool has_heard_of_end(Lanes group, const binding& at) const {
    return any_of(group, load(mark_of(at)) != first_mark_);
  }

  /// Whether the group may leave without another take. That take would also tell of a peer that
  /// failed during the chunk, so only a GPU leaves it out, and only if the chunk `took` no longer
  /// than a few trips.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE bool is_done(Lanes group, const binding& at, u64 took,
                                          bool had_last) const {
    return on_gpu && took < chunk_time / 8 && (had_last || has_heard_of_end(group, at));
  }

 private:
  USHER_INLINE static u32* mark_of(const binding& at) {
    return &reinterpret_cast<chunk_state*>(at.state)->end_mark;
  }

  u32 first_mark_ = 0;
};

/// A chunk starts at one index a lane, grows while chunks are quick, and is never more than one
/// part in `parts` of what is `left` for a warp. The last one `took` this many nanoseconds.
USHER_INLINE u64 next_chunk(u64 chunk, u64 width, u64 took, u64 left, u64 parts) {
  u64 each = chunk / width;
  if (took < chunk_time) each *= took < chunk_time / 8 ? 4 : 2;
  if (took > 4 * chunk_time) each /= 2;
  return larger(smaller(each, left / (parts * warp_width)), u64{1}) * width;
}

/// Takes chunks from a shared counter until it passes `size`. The first is taken whatever the
/// budget, so that each call gets something done.
template <class Lanes, class Run>
USHER_INLINE errc share_range(Lanes group, const binding& at, u64 size, u64 parts, u64 budget,
                              Run run) {
  const chunk_taker taker{group, at};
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
