// Arriving at a barrier, as one thread or as a team.
//
// A team is one party. Its blocks count themselves in the participant's own memory, and the last
// to come makes the trip to the arbiter and publishes the outcome for the others.
#pragma once

#include <usher/detail/arithmetic.hpp>
#include <usher/detail/park.hpp>
#include <usher/detail/post.hpp>
#include <usher/detail/setup.hpp>

namespace usher::detail {

enum class barrier_op : u8 {
  arrive,  // the index is a `reduction_kind`
  await,   // asks after an earlier arrival, whose number is the value
};

/// What an arrival reduces. All arrivals of a phase agree on it; zero is a plain barrier.
USHER_INLINE constexpr u32 reduction_kind(atomic_op code, scalar type) {
  return static_cast<u32>(code) << 8 | static_cast<u32>(type);
}

/// Arrives as one party, after the participant's posts, and returns the reduced value when all
/// have. The sequel is made only if the reply says so.
USHER_OUTLINE reply arrive(port to, u32 kind, u64 value, sequel then = {}) {
  const park_terms terms{kind, then, true, load(&to.self->ring_next)};
  fence_system();  // pairs with the other parties' acquire of their answers
  reply answer = try_park(to, barrier_op::arrive, value, pack(terms), never);
  if (answer.code != errc::retry || (answer.extra & from_sequel) != 0) return answer;
  // No park slot was free. call_and_wait repeats its request, and a repeated arrival would count
  // twice. So arrive once without waiting, and then wait with `await`, which can be repeated.
  if (const errc cause = flush_posts(to); cause != errc::ok) return {cause};
  answer = call(to, barrier_op::arrive, {kind, value}, memory_order::acquire);
  if (answer.code != errc::busy) return answer;
  return call_and_wait(to, barrier_op::await, {0, answer.value}, never);
}

inline constexpr u32 most_team_blocks = 8192;
/// More than a team has blocks, so that one word counts those and sums what they bring.
inline constexpr u32 sum_unit = 2 * most_team_blocks;

struct team_meeting {
  alignas(128) u64 arrived;   // blocks that have come in this phase, plus their sum in `sum_unit`s
  alignas(128) line outcome;  // by the last block: the reduced value, tagged with the phase
  line broadcast;             // see broadcast_to_team

  [[nodiscard]] USHER_INLINE u32 phase() const {
    return static_cast<u32>(load(&outcome.first) >> 62);
  }
};

struct team_state : team_meeting {
  alignas(128) u64 partial[most_team_blocks];  // each block's share of a reduction
};

/// Folds the values of a block's first `count` threads, in an order that depends only on `count`.
/// The result is in thread 0.
template <class T>
USHER_INLINE u64 fold_block(port to, atomic_op code, u64 value, u32 count) {
  if (!on_gpu) return value;
  USHER_BLOCK_SHARED u64 totals[most_warps_in_block];
  const auto fold = [code](u64 a, u64 b) { return apply<T>(code, a, b); };
  require_whole_block(to);
  value = inclusive_scan(whole_warp::here(), value, fold);
  const u32 rank = block::rank();
  if (rank < count && (rank + 1 == count || (rank + 1) % warp_width == 0)) {
    totals[rank / warp_width] = value;
  }
  require_whole_block(to);
  if (rank == 0) {
    value = totals[0];
    for (u32 warp = 1; warp * warp_width < count; ++warp) value = fold(value, totals[warp]);
  }
  return value;
}

/// The last block folds the blocks' values in the order of their indices.
template <class T>
USHER_INLINE u64 fold_team(port to, atomic_op code, const team_state& state, u32 blocks) {
  u64 value = load(&state.partial[smaller(block::rank(), blocks - 1)]);
  for (u32 i = block::rank() + block::size(); i < blocks; i += block::size()) {
    value = apply<T>(code, value, load(&state.partial[i]));
  }
  return fold_block<T>(to, code, value, smaller(blocks, block::size()));
}

/// Waits for the team's last block to publish an outcome, which moves the tag on from `phase`.
/// Returns `not_resident` if blocks are still missing after `patience` nanoseconds.
USHER_INLINE reply await_team(port to, const team_meeting& state, u32 phase, u32 blocks,
                              u64 patience) {
  const u64 deadline = now() + patience;
  for (waiter wait;;) {
    const line seen = load_acquire(&state.outcome);  // pairs with the fence in check_out
    if (has_tag(seen, phase + 1)) return {errc::ok, 0, decode(seen).value};
    if (const errc cause = wait.pause(to, 100); cause != errc::ok) return {cause};
    // In a grid that is too large, some blocks cannot start until these end. Only the time that
    // has passed tells them from blocks that are slow.
    if (on_gpu && wait.rounds() % 1024 == 0 && now() > deadline) {
      const u32 arrived = load(&state.arrived) % sum_unit;
      if (arrived != 0 && arrived != blocks && has_tag(load(&state.outcome), phase)) {
        return {errc::not_resident};
      }
    }
  }
}

/// Gives a whole team what its `speaker` thread fetches. The value is tagged with the barrier's
/// phase, so a barrier that is used for this must have exactly one broadcast before each of the
/// team's arrivals.
template <class Fetch>
USHER_INLINE u64 broadcast_to_team(const binding& at, bool speaker, Fetch fetch) {
  USHER_BLOCK_SHARED u64 heard;
  if (!on_gpu || block::rank() == 0) {
    require(at.to, prepare(at));
    auto& state = *reinterpret_cast<team_state*>(at.state);
    const u32 tag = state.phase() + 1;
    if (speaker) store(&state.broadcast, encode(tag, {0, fetch()}));
    line seen = load(&state.broadcast);
    for (waiter wait; !has_tag(seen, tag); seen = load(&state.broadcast)) {
      require(at.to, wait.pause(at.to, 100));
    }
    heard = decode(seen).value;
  }
  require_whole_block(at.to);
  return heard;
}

USHER_INLINE void require_resident(port to, u32 blocks) {
  require_own_kind(to);
  if (blocks > most_team_blocks || u64{blocks} * block::size() > to.self->resident_threads) {
    stop(to, errc::not_resident);
  }
}

/// What a block's first thread learns as it arrives.
struct block_arrival {
  u32 phase = 0;
  bool last = false;
  u64 sum = 0;  // of the `amount`s so far
};

USHER_INLINE block_arrival check_in(team_meeting& state, u32 blocks, u64 amount = 0) {
  const u32 phase = state.phase();
  fence_local();  // pairs with the last block's acquire, just below
  const u64 share = amount * sum_unit + 1;
  const u64 total = fetch_add_acquire(&state.arrived, share) + share;
  return {phase, total % sum_unit == blocks, total / sum_unit};
}

/// The whole block calls this. The last block's first thread calls `meet`, which waits for the
/// other parties, and every thread of the team gets its result.
template <class Meet>
USHER_INLINE u64 check_out(port to, team_meeting& state, block_arrival mine, u32 blocks,
                           u64 patience, Meet meet) {
  USHER_BLOCK_SHARED u64 outcome;
  if (mine.last) {
    store(&state.arrived, u64{0});
    outcome = require(to, meet());
    fence_local();  // pairs with the load_acquire in await_team
    store(&state.outcome, encode(mine.phase + 1, {0, outcome}));
  } else if (!on_gpu || block::rank() == 0) {
    outcome = require(to, await_team(to, state, mine.phase, blocks, patience));
  }
  require_whole_block(to);
  return outcome;
}

/// Every thread of a launch calls this; together they are one party. `atomic_op::load` reduces
/// nothing.
template <class T>
USHER_INLINE u64 arrive_as_team(const binding& at, u32 block_index, u32 blocks, u64 patience,
                                atomic_op code, u64 value) {
  const port to = at.to;
  require_resident(to, blocks);
  auto& state = *reinterpret_cast<team_state*>(at.state);
  const bool reduces = code != atomic_op::load;
  if (reduces) value = fold_block<T>(to, code, value, block::size());
  require_whole_block(to);

  block_arrival mine;
  if (block::rank() == 0) {
    require(to, prepare(at));
    if (reduces) store(&state.partial[block_index], value);
    mine = check_in(state, blocks);
  }
  if (reduces && block::sync_count(mine.last) != 0) value = fold_team<T>(to, code, state, blocks);
  return check_out(to, state, mine, blocks, patience, [&] {
    return arrive(to, reduces ? reduction_kind(code, scalar_of<T>) : 0, value);
  });
}

}  // namespace usher::detail
