// Taking tiles: indices of a work_range that a whole warp or block visits, one at a time.
//
// While its tiles run, a participant fetches the next ones into two windows in its own memory. A
// worker claims from those, and asks the arbiter for a single tile only when both are empty.
//
// Invariants
//  1. Only the worker that holds `refilling` stores to a window, and only to one that it has seen
//     empty. Claims never make a window fuller, so no index is overwritten.
//  2. A worker leaves only after it has seen the end of each window that it filled. So whatever was
//     fetched is visited.
//  3. Near the end of the range nothing is fetched ahead, so that each tile goes to a worker that
//     can start it at once.
#pragma once

#include <usher/detail/range_chunks.hpp>

namespace usher::detail {

/// Tiles left (20 bits, signed) | next tile (44), from the top down. A claim is one `fetch_add`,
/// and one that comes too late takes the count below zero.
struct tile_window {
  u64 bits;

  static constexpr u32 index_bits = 44;
  static constexpr u64 one_claim = 1 - (u64{1} << index_bits);
  static constexpr u64 most_tiles = u64{1} << 18;
  /// A longer range is not fetched ahead.
  static constexpr u64 longest_range = u64{1} << (index_bits - 1);

  USHER_INLINE static tile_window of(u64 next, u64 left) { return {left << index_bits | next}; }
  [[nodiscard]] USHER_INLINE u64 next() const { return bits & low_bits(index_bits); }
  [[nodiscard]] USHER_INLINE bool has_tiles() const {
    return static_cast<i64>(bits) >> index_bits > 0;
  }
  [[nodiscard]] USHER_INLINE u64 end() const {
    return has_tiles() ? next() + (bits >> index_bits) : 0;
  }
};

struct tile_state : chunk_state {
  line windows;
  u32 refilling;
  u32 workers;
};

static_assert(sizeof(tile_state) <= funnels_at);

/// A window lasts its participant about this many nanoseconds, which covers several trips.
inline constexpr u64 window_time = 60'000;
/// Beside a tile that takes this long, a trip costs too little to be worth hiding.
inline constexpr u64 slow_tile = 400'000;

/// What one worker knows of the range. Only its first thread uses it.
struct tile_taker {
  binding at;
  u64 size;
  u64 all_workers;  // at least as many as all participants have
  u64 deadline;
  u64 tile = never;    // the last that it got
  u64 started = 0;     // when it got that one
  u64 advanced = 0;    // how far the range went on between its last two tiles
  u64 owed_below = 0;  // once its deadline has passed: the end of the windows as they were then

  [[nodiscard]] USHER_INLINE tile_state& state() const {
    return *reinterpret_cast<tile_state*>(at.state);
  }
  [[nodiscard]] USHER_INLINE u64* window(bool second) const {
    return second ? &state().windows.second : &state().windows.first;
  }

  /// Whether the range may end within a few of this worker's tiles.
  [[nodiscard]] USHER_INLINE bool is_near_end() const { return (size - tile) / 4 <= advanced; }
};

USHER_OUTLINE reply take_tiles(const binding& at, u64 count) {
  return update_by_leader<u64>(solo{}, at, atomic_op::add, count, memory_order::relaxed);
}

/// Claims the lowest tile of the windows, if it is below `limit`; otherwise returns `never`.
/// `has_gap` says whether either window was empty.
USHER_INLINE u64 claim_tile(const tile_taker& taker, u64 limit, bool& has_gap) {
  for (;;) {
    const line seen = load(&taker.state().windows);
    const tile_window first{seen.first};
    const tile_window second{seen.second};
    has_gap = !first.has_tiles() || !second.has_tiles();
    const bool from_second =
        second.has_tiles() && (!first.has_tiles() || second.next() < first.next());
    const tile_window chosen = from_second ? second : first;
    if (!chosen.has_tiles() || chosen.next() >= limit) return never;
    const tile_window got{fetch_add(taker.window(from_second), tile_window::one_claim)};
    if (got.has_tiles()) return got.next();
  }
}

/// Fills an empty window, unless another worker is doing so. `took` is the time of the last tile.
USHER_INLINE reply refill_window(const tile_taker& taker, u64 took) {
  tile_state& state = taker.state();
  if (load(&state.refilling) != 0 || !compare_swap(&state.refilling, 0U, 1U)) return {};
  const line seen = load(&state.windows);
  const bool second = tile_window{seen.first}.has_tiles();
  const u64 wanted = u64{load(&state.workers)} * window_time / larger(took, u64{1000}) + 1;
  const u64 count =
      smaller(smaller(wanted, tile_window::most_tiles), (taker.size - taker.tile) / 16);
  reply answer;
  if (count != 0 && !(second && tile_window{seen.second}.has_tiles())) {
    answer = take_tiles(taker.at, count);
    if (answer.code == errc::ok && answer.value < taker.size) {
      const u64 got = smaller(count, taker.size - answer.value);
      store(taker.window(second), tile_window::of(answer.value, got).bits);
    }
  }
  store_release(&state.refilling, 0U);  // pairs with the compare_swap above
  return answer;
}

/// Keeps a slow worker from the last tiles, while faster ones would finish them all before it
/// finished one. They may have left, so it goes on as soon as the range stands still.
USHER_INLINE reply hold_back(const tile_taker& taker, u64 took) {
  reply counter = take_tiles(taker.at, 0);
  if (counter.code != errc::ok || counter.value >= taker.size) return counter;
  const u64 left = taker.size - counter.value;
  if (left + taker.all_workers >= (counter.value - taker.tile) / 4 * 3) return counter;
  for (u32 look = 0; look < 8; ++look) {
    const u64 before = counter.value;
    const u64 until = smaller(now() + took / 8, taker.deadline);
    for (waiter wait; now() < until;) {
      if (const errc cause = wait.pause(taker.at.to, 2000); cause != errc::ok) return {cause};
    }
    counter = take_tiles(taker.at, 0);
    if (counter.code != errc::ok || counter.value >= taker.size || counter.value == before) break;
  }
  return counter;
}

/// The worker's next tile, or a position past the end for `range_outcome`.
USHER_OUTLINE reply next_tile(tile_taker& taker) {
  const bool is_first = taker.tile == never;
  if (is_first) {
    // The windows of a participant that has failed may hold tiles of an earlier round.
    if (const errc cause = check_health(taker.at.to); cause != errc::ok) return {cause};
    if (const errc cause = prepare(taker.at); cause != errc::ok) return {cause};
    add(&taker.state().workers, 1U);
  }
  const u64 time = now();
  const u64 took = time - taker.started;
  const bool is_late = !is_first && time >= taker.deadline;
  bool has_gap = false;
  reply next;
  // Late workers share what has been fetched so far, but not what others go on fetching.
  if (is_late && taker.deadline != 0) {
    const line seen = load(&taker.state().windows);
    taker.owed_below = larger(tile_window{seen.first}.end(), tile_window{seen.second}.end());
    taker.deadline = 0;
  }
  next.value = claim_tile(taker, is_late ? taker.owed_below : never, has_gap);
  if (next.value == never && !is_late) {
    if (!is_first && took >= slow_tile && (taker.advanced == 0 || taker.is_near_end()))
      next = hold_back(taker, took);
    if (next.code == errc::ok) next = take_tiles(taker.at, 1);
  }
  if (is_late && next.value == never && taker.tile + 1 == taker.size) next.value = taker.size;
  if (next.code != errc::ok || next.value >= taker.size) {
    add(&taker.state().workers, ~0U);
    return next;
  }

  if (!is_first) taker.advanced = next.value - smaller(taker.tile, next.value);
  taker.tile = next.value;
  // Host threads fetch nothing ahead: one that fails does not take the others with it.
  if (has_gap && !is_first && !is_late && took < slow_tile && !taker.is_near_end() &&
      taker.size <= tile_window::longest_range && taker.at.to.host == 0) {
    if (const reply filled = refill_window(taker, took); filled.code != errc::ok) return filled;
  }
  taker.started = now();
  return next;
}

/// Runs a tile. If it throws, the range is spoilt, and no fetched tile may reach its next round.
template <class Visit>
USHER_INLINE void visit_tile(const binding& at, u64 tile, Visit& visit) {
  unwinding_guard guard{[&at] {
    auto& state = *reinterpret_cast<tile_state*>(at.state);
    abandon_range(at.to);
    store(&state.windows, line{});
    add(&state.workers, ~0U);
  }};
  visit(u64{tile});
  guard.dismiss();
}

template <class Lanes, class Visit>
USHER_INLINE errc share_tiles_by_warp(Lanes group, const binding& at, tile_taker taker,
                                      Visit& visit) {
  for (const u64 size = taker.size;;) {
    require_whole_group(group, at.to);
    const u64 tile = require(at.to, by_leader(group, [&] { return next_tile(taker); }));
    if (tile >= size) return range_outcome(tile);
    visit_tile(at, tile, visit);
  }
}

template <class Visit>
USHER_INLINE errc share_tiles_by_block(const binding& at, tile_taker taker, Visit& visit) {
  USHER_BLOCK_SHARED u64 chosen;
  for (const u64 size = taker.size;;) {
    require_whole_block(at.to);
    if (block::rank() == 0) chosen = require(at.to, next_tile(taker));
    require_whole_block(at.to);
    const u64 tile = chosen;
    if (tile >= size) return range_outcome(tile);
    visit_tile(at, tile, visit);
  }
}

}  // namespace usher::detail
