// The sending end of a pipe. See pipe_protocol.hpp.
//
// A lane claims a position, writes its message into the sender's copy of the tray, and counts it as
// filled. Whoever completes a tray's count ships it, together with the lanes that it came with.
#pragma once

#include <usher/detail/pipe_protocol.hpp>

namespace usher::detail {

/// A tray that one lane must ship, unless `count` is zero.
struct full_tray {
  u32 peer;
  u32 position;  // any in the tray
  u32 count;
};

/// Counts `written` and `skipped` positions of a tray as finished.
USHER_INLINE full_tray finish_positions(const pipe_port& p, u32 peer, u32 position, u32 written,
                                        u32 skipped) {
  const u32 change = skipped << 16 | (written + skipped);
  if (written != 0) fence_local();  // pairs with the acquire: the messages go before their count
  const u32 total = fetch_add_acquire(p.filled(peer, position), change) + change;
  if ((total & 0xffff) != p.shape.per_tray()) return {};
  store(p.filled(peer, position), 0U);
  return {peer, position, p.shape.per_tray() - (total >> 16)};
}

USHER_INLINE u64 ready_flag(const pipe_port& p, full_tray tray, u32 label) {
  return u64{p.shape.lap_end(tray.position)} << 32 | tray_head::of(tray.count, label).bits;
}

/// Tells the receiver of a tray whose messages are in pinned memory.
USHER_INLINE void publish_tray(const pipe_port& p, full_tray tray, u32 label) {
  fence_system();  // pairs with the acquire in poll_pipe
  wire_store(p.pipe_to(tray.peer).ready(p.shape.tray_of(tray.position)),
             ready_flag(p, tray, label));
}

/// Copies each lane's tray to pinned memory, and publishes them all after one fence. Here and in
/// `find_room` the port is a reference, so that callers keep it in memory and not in registers.
template <class Lanes>
USHER_OUTLINE void ship_trays(Lanes group, const pipe_port& p, full_tray mine, u32 label) {
  const u32 start = mine.position & (0 - p.shape.per_tray());
  const auto to = bit_cast<u64>(p.pipe_to(mine.peer).messages(p.shape.tray_of(start)));
  const auto from = bit_cast<u64>(p.staged(mine.peer, start));
  const u32 bytes = mine.count * p.shape.stride;
  group.sync();
  for (u32 left = group.ballot(bytes != 0); left != 0; left &= left - 1) {
    const u32 lane = first_lane(left);
    copy_block(group, bit_cast<char*>(group.shuffle(to, lane)),
               bit_cast<char*>(group.shuffle(from, lane)), group.shuffle(bytes, lane));
  }
  group.sync();
  if (mine.count != 0) publish_tray(p, mine, label);
}

/// Each lane that is `pending` tries to place one message, with `write(address)`. It stays pending
/// if its window has no room. The caller must ship the trays that this returns.
template <class Lanes, class Write>
USHER_INLINE full_tray try_place(Lanes group, const pipe_port& p, bool& pending, u32 peer,
                                 Write write) {
  const auto together = group.match(pending ? peer : ~0U);
  u64 claimed = 0;
  if (pending && leads(together))
    claimed = fetch_add(&p.sending(peer).window, u64{size_of(together)} << 32);
  const pipe_window window{group.shuffle(claimed, highest_bit(together.mask))};
  const u32 rank = rank_in(together);
  const u32 position = window.next() + rank;
  const bool placed = pending && static_cast<i32>(rank) < window.room();
  if (placed) {
    write(p.staged(peer, position));
    pending = false;
  }
  group.sync();
  // The last lane in each tray counts for those before it.
  const u32 offset = position & (p.shape.per_tray() - 1);
  if (!placed || !(leads(together) || offset + 1 == p.shape.per_tray())) return {};
  return finish_positions(p, peer, position, smaller(rank, offset) + 1, 0);
}

/// Whether the window to `peer` has room. If it has none, this opens it as far as trays are free.
template <class Lanes>
USHER_OUTLINE bool find_room(Lanes group, const pipe_port& p, u32 peer) {
  constexpr u32 flags_each = on_gpu ? 2 : 4;
  pipe_cursor& cursor = p.sending(peer);
  pipe_window window{from_leader(group, load(&cursor.window))};
  if (window.needs_poll()) window = begin_poll(group, cursor);
  if (!window.needs_poll()) return window.room() > 0;

  const pipe_view pipe = p.pipe_to(peer);
  bool is_free[flags_each];
  USHER_UNROLL
  for (u32 k = 0; k < flags_each; ++k) {
    const u32 ahead = k * size_of(group) + rank_in(group);
    const u32 position = window.limit() + ahead * p.shape.per_tray();
    // Relaxed: only stores follow, and a GPU performs none ahead of the branch that guards it.
    is_free[k] = ahead < p.shape.trays() &&
                 wire_load(pipe.freed(p.shape.tray_of(position))) == p.shape.lap_start(position);
  }
  u32 found = 0;
  USHER_UNROLL
  for (u32 k = 0; k < flags_each; ++k) {
    const u32 more = count_leading(group, is_free[k]);
    if (found == k * size_of(group)) found += more;
  }
  group.sync();
  if (leads(group)) {
    if (found != 0 || load(&cursor.note) == 0) store(&cursor.note, found != 0 ? 0 : now());
    const u32 limit = window.limit() + found * p.shape.per_tray();
    store_release(&cursor.window, pipe_window::of(window.limit(), limit).bits);
  }
  return found != 0;
}

USHER_INLINE bool is_part_filled(const pipe_port& p, pipe_window window) {
  return window.room() > 0 && (window.next() & (p.shape.per_tray() - 1)) != 0;
}

/// Skips the rest of the tray that is being filled for `peer`, so that it ships as it is. `end`
/// gets the position after the last tray that has a message. One lane does this for each peer.
USHER_INLINE full_tray close_tray(const pipe_port& p, u32 peer, u32& end) {
  u64* word = &p.sending(peer).window;
  for (;;) {
    const pipe_window seen{load(word)};
    end = seen.room() > 0 ? seen.next() : seen.limit();
    if (!is_part_filled(p, seen)) return {};
    const u32 skipped = (0 - end) & (p.shape.per_tray() - 1);
    end += skipped;
    if (compare_swap(word, seen.bits, seen.bits + (u64{skipped} << 32)))
      return finish_positions(p, peer, seen.next(), 0, skipped);
  }
}

/// Sends up to a tray of messages at once, if no tray is being filled: `fill(address)` writes them
/// straight to pinned memory. Returns false, having done nothing, if it cannot.
template <class Lanes, class Fill>
USHER_INLINE bool try_send_tray(Lanes group, const pipe_port& p, u32 peer, u32 count, u32 label,
                                Fill fill) {
  const pipe_window window{by_leader(group, [&] {
    u64* word = &p.sending(peer).window;
    const pipe_window seen{load(word)};
    const bool claimed = seen.room() > 0 && !is_part_filled(p, seen) &&
                         compare_swap(word, seen.bits, seen.bits + (u64{p.shape.per_tray()} << 32));
    return claimed ? seen.bits : 0;
  })};
  if (window.room() <= 0) return false;
  fill(p.pipe_to(peer).messages(p.shape.tray_of(window.next())));
  group.sync();
  if (leads(group)) publish_tray(p, {peer, window.next(), count}, label);
  return true;
}

}  // namespace usher::detail
