// How the warps of a block share out the trays that they have claimed.
//
// A handler may take a microsecond for a message, and a tray has up to 32 for each lane of a warp.
// A phase ends only when its last tray has been handled, so warps with nothing else to do each take
// a slice of it. Nobody waits for a slice: whoever finishes a tray's last one frees the tray.
#pragma once

#include <usher/detail/pipe_receive.hpp>

namespace usher::detail {

inline constexpr u32 most_slices = 16;

/// Each warp has one, in memory that the block shares. It starts as zero.
struct shared_tray {
  static constexpr u32 claiming = ~0U;

  claimed_tray tray;
  u32 untaken;     // slices; signed, since a warp that comes too late takes it below zero
  u32 unfinished;  // slices, or `claiming` while the warp looks for a tray
};

/// Some messages of a tray, unless `count` is zero.
struct tray_slice {
  claimed_tray tray;
  u32 first;
  u32 count;
  u32 owner;  // the warp that claimed the tray

  [[nodiscard]] USHER_INLINE message_run run(const pipe_port& p) const {
    return {tray.messages(p) + u64{first} * p.shape.stride, count};
  }
};

/// One warp's way to its block's trays.
struct shared_trays {
  shared_tray* trays;
  u32 warp;
  u32 warps;
  u32 slice_size;

  /// Whether the warp may offer another tray.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE bool has_room(Lanes group) const {
    return from_leader(group, block::load(&trays[warp].unfinished)) == 0;
  }

  /// Whether a warp may be about to offer a tray, so that the others should stay to help.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE bool expect_more(Lanes group) const {
    return any_of(group, block::load(&trays[watched(group)].unfinished) == shared_tray::claiming);
  }

  /// Offers the tray that `claim` returns, and says whether there was one.
  template <class Lanes, class Claim>
  USHER_INLINE bool offer(Lanes group, const pipe_port& p, Claim claim) const {
    shared_tray& own = trays[warp];
    if (leads(group)) block::store(&own.unfinished, shared_tray::claiming);
    const claimed_tray tray = claim();
    const u32 slices = (tray.count(p) + slice_size - 1) / slice_size;
    group.sync();
    if (leads(group)) {
      own.tray = tray;
      block::store(&own.unfinished, slices);
      block::fence();  // pairs with the fence in take
      block::store(&own.untaken, slices);
    }
    group.sync();
    return slices != 0;
  }

  /// Takes a slice of the warp's own tray, or else of another's.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE tray_slice take(Lanes group, const pipe_port& p) const {
    const u32 mine = watched(group);
    for (;;) {
      const u32 offering = group.ballot(static_cast<i32>(block::load(&trays[mine].untaken)) > 0);
      if (offering == 0) return {};
      const u32 owner = group.shuffle(mine, first_lane(offering));
      const u32 left = by_leader(group, [&] {
        const u32 before = block::fetch_add(&trays[owner].untaken, ~0U);
        block::fence();
        return before;
      });
      if (static_cast<i32>(left) <= 0) continue;
      const claimed_tray tray = trays[owner].tray;
      const u32 first = (left - 1) * slice_size;
      return {tray, first, smaller(slice_size, tray.count(p) - first), owner};
    }
  }

  /// Returns whether that was the tray's last slice. The group's reads of it must have ended.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE bool finish(Lanes group, const tray_slice& slice) const {
    u32* unfinished = &trays[slice.owner].unfinished;
    return by_leader(group, [&] { return block::fetch_add(unfinished, ~0U); }) == 1;
  }

 private:
  /// The first lane watches the warp's own tray. A part of a warp may not see all the others.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE u32 watched(Lanes group) const {
    return (warp + rank_in(group)) % warps;
  }
};

USHER_INLINE u32 warps_in_block() { return (block::size() - 1) / warp_width + 1; }

USHER_INLINE shared_trays trays_of_block(shared_tray* trays, const pipe_shape& shape) {
  const u32 warps = warps_in_block();
  return {trays, block::rank() / warp_width, warps,
          warps == 1 ? shape.per_tray() : larger(shape.per_tray() / most_slices, warp_width)};
}

}  // namespace usher::detail
