// Pipes, which carry messages from kernel to kernel without passing through the arbiter.
//
// Each ordered pair of parties has a pipe in pinned memory: a ring of trays, each with a `ready`
// flag that the sender writes and a `freed` flag that the receiver writes. The sender keeps a copy
// of the ring in its own memory, where lanes fill trays a message at a time. A tray then crosses
// the bus whole. A position counts the messages of a pipe, modulo 2^32; a tray that is shipped
// part-filled skips the rest of its positions. A group that has all of a tray's messages at hand
// writes them straight to pinned memory.
//
// A very short tray that a queue sends by itself also has a preview: a copy that the poller reads
// along with the flags, which spares it a second read over the bus. A pipe has room for one. It is
// only a shortcut, and a reader that finds no use for it reads the tray.
//
// Invariants
//  1. A flag holds the position at which its tray's lap of the ring ends. So a flag is never
//     cleared, and zeroed memory is an empty pipe.
//  2. A tray is filled only once its last use was freed, and read only once it is ready. Hence a
//     sender that dies half way leaves nothing that a receiver would read.
//  3. Each end claims positions from a window in its own memory, and a window holds only positions
//     whose flags have been seen. So nobody waits between claiming a position and finishing with
//     it.
//  4. Only the thread group that holds a window's `polling` bit reads that pipe's flags. The number
//     of readers of the bus depends on the parties, and not on the grid.
//  5. Each word of the preview names its tray's position. It is wiped every 2^31 positions, so it
//     is gone before a later tray has the same one.
#pragma once

#include <usher/detail/copy.hpp>

namespace usher::detail {

inline constexpr u32 most_tray_bytes = 4096;
inline constexpr u32 most_trays = 256;
inline constexpr u32 preview_words = 8;  // each holds four bytes of a tray

/// The sizes of the pipes between some parties, who number at least two if there are any pipes.
struct pipe_shape {
  u32 parties;
  u32 stride;     // the bytes of a padded message
  u32 tray_bits;  // log2 of the messages in a tray
  u32 ring_bits;  // log2 of the trays in a pipe

  [[nodiscard]] USHER_INLINE constexpr u32 others() const { return parties - 1; }
  [[nodiscard]] USHER_INLINE constexpr u32 per_tray() const { return 1U << tray_bits; }
  [[nodiscard]] USHER_INLINE constexpr u32 trays() const { return 1U << ring_bits; }
  [[nodiscard]] USHER_INLINE constexpr u32 per_lap() const { return per_tray() << ring_bits; }
  [[nodiscard]] USHER_INLINE constexpr u32 tray_bytes() const { return stride << tray_bits; }
  [[nodiscard]] USHER_INLINE constexpr u32 ring_bytes() const { return stride * per_lap(); }

  [[nodiscard]] USHER_INLINE constexpr u32 tray_of(u32 position) const {
    return position >> tray_bits & (trays() - 1);
  }
  [[nodiscard]] USHER_INLINE constexpr u32 lap_start(u32 position) const {
    return position & (0 - per_lap());
  }
  [[nodiscard]] USHER_INLINE constexpr u32 lap_end(u32 position) const {
    return lap_start(position) + per_lap();
  }

  /// Each array of flags starts a cache line, since the two have different writers.
  [[nodiscard]] USHER_INLINE constexpr u32 flag_bytes() const { return larger(8 * trays(), 64U); }
  [[nodiscard]] USHER_INLINE constexpr u32 header_bytes() const {
    return (2 * flag_bytes() + 64 + 8 * preview_words + 255) / 256 * 256;
  }
  [[nodiscard]] USHER_INLINE constexpr u32 pipe_bytes() const {
    return header_bytes() + ring_bytes();
  }

  [[nodiscard]] USHER_INLINE constexpr u64 pinned_bytes() const {
    return u64{parties} * others() * pipe_bytes();
  }
  /// In each party's own memory: the cursors and counts, which start as zero; and its trays.
  [[nodiscard]] USHER_INLINE constexpr u32 cursor_bytes() const {
    return (others() * (256 + 8 * trays()) + 255) / 256 * 256;
  }
  [[nodiscard]] USHER_INLINE constexpr u64 staging_bytes() const {
    return u64{others()} * ring_bytes();
  }
};

/// The largest pipes that fit into `bytes`, or else the smallest that there are. It gives up length
/// down to 64 trays, then the size of a tray down to 512 bytes, and then the rest of the length.
USHER_INLINE constexpr pipe_shape plan_pipes(u32 parties, u32 stride, u32 most_per_tray,
                                             u32 longest, u64 bytes) {
  pipe_shape shape{parties, stride, 1, 1};
  while (2 * shape.per_tray() <= smaller(most_per_tray, most_tray_bytes / stride))
    ++shape.tray_bits;
  while (2 * shape.trays() <= longest) ++shape.ring_bits;
  while (shape.pinned_bytes() > bytes) {
    if (shape.trays() <= 64 && shape.tray_bytes() > 512) {
      --shape.tray_bits;
    } else if (shape.ring_bits > 1) {
      --shape.ring_bits;
    } else {
      break;
    }
  }
  return shape;
}

/// The low half of a `ready` flag, which is never zero. A queue labels a tray with its round.
struct tray_head {
  u32 bits;

  static constexpr u32 count_width = 11;

  USHER_INLINE static constexpr tray_head of(u32 count, u32 label) {
    return {label << count_width | count};
  }
  [[nodiscard]] USHER_INLINE constexpr u32 count() const { return bits % (1U << count_width); }
  [[nodiscard]] USHER_INLINE constexpr bool has_label(u32 label) const {
    return of(count(), label).bits == bits;
  }
};

/// The high half of a word of the preview. A tray starts at an even position, so this is not zero.
USHER_INLINE constexpr u32 preview_tag(u32 position) { return position + 1; }

/// Where a mailbox's phase ends. From the top down: the phase, counted from 1 (16 bits); the
/// messages in the front (16); and the position after the phase's last tray (32). Its reader
/// expects the phase after the last that it has read, so the phase may wrap.
struct pipe_end {
  u64 bits;

  USHER_INLINE static constexpr pipe_end of(u32 phase, u32 in_front, u32 position) {
    return {u64{phase << 16 | in_front} << 32 | position};
  }
  [[nodiscard]] USHER_INLINE constexpr bool is_of(u32 phase) const {
    return bits >> 48 == (phase & 0xffff);
  }
  [[nodiscard]] USHER_INLINE constexpr u32 in_front() const { return bits >> 32 & 0xffff; }
  [[nodiscard]] USHER_INLINE constexpr u32 position() const { return static_cast<u32>(bits); }
};

/// One pipe's pinned memory.
struct pipe_view {
  char* base;
  pipe_shape shape;

  /// The sender's: the lap's end in the high half, and a `tray_head`.
  [[nodiscard]] USHER_INLINE u64* ready(u32 tray) const {
    return reinterpret_cast<u64*>(base) + tray;
  }
  /// The receiver's: the lap's end.
  [[nodiscard]] USHER_INLINE u64* freed(u32 tray) const {
    return reinterpret_cast<u64*>(base + shape.flag_bytes()) + tray;
  }
  /// The sender's, for a mailbox: a `pipe_end`.
  [[nodiscard]] USHER_INLINE u64* end() const {
    return reinterpret_cast<u64*>(base + u64{2} * shape.flag_bytes());
  }
  /// The sender's: a `preview_tag`, and four bytes of that tray.
  [[nodiscard]] USHER_INLINE u64* preview(u32 word) const { return end() + 8 + word; }
  [[nodiscard]] USHER_INLINE char* messages(u32 tray) const {
    return base + shape.header_bytes() + u64{tray} * shape.tray_bytes();
  }
};

/// A party numbers the others from zero, leaving itself out. Such a number is a `peer`.
USHER_INLINE constexpr u32 peer_of(u32 party, u32 me) { return party > me ? party - 1 : party; }
USHER_INLINE constexpr u32 party_of(u32 peer, u32 me) { return peer >= me ? peer + 1 : peer; }

USHER_INLINE constexpr u32 pipe_number(pipe_shape shape, u32 from, u32 to) {
  return from * shape.others() + peer_of(to, from);
}

USHER_INLINE pipe_view pipe_between(char* pinned, pipe_shape shape, u32 from, u32 to) {
  return {pinned + u64{pipe_number(shape, from, to)} * shape.pipe_bytes(), shape};
}

/// The positions that one end of a pipe may claim: from `next`, in the high half, up to `limit`.
/// A claim is one `fetch_add`. One that finds no room takes `next` past the limit and gets nothing,
/// and the poller sets `next` back when it next writes the word.
struct pipe_window {
  u64 bits;

  static constexpr u64 polling = 1;  // a limit is the start of a tray, so this bit is spare

  USHER_INLINE static pipe_window of(u32 next, u32 limit) { return {u64{next} << 32 | limit}; }
  [[nodiscard]] USHER_INLINE u32 next() const { return static_cast<u32>(bits >> 32); }
  [[nodiscard]] USHER_INLINE u32 limit() const { return static_cast<u32>(bits & ~polling); }
  [[nodiscard]] USHER_INLINE i32 room() const { return static_cast<i32>(limit() - next()); }
  [[nodiscard]] USHER_INLINE bool needs_poll() const {
    return room() <= 0 && (bits & polling) == 0;
  }
};

/// One end of a pipe. For a sender, `note` is the time since which the poller has found the pipe
/// full, or zero. For a mailbox's receiver it is a copy of the last `end` that has been read.
struct alignas(128) pipe_cursor {
  u64 window;
  u64 note;
  u32 in_front;  // a mailbox's sender: the places in the front that were asked for in this phase
};

/// The way from one party to its pipes.
struct pipe_port {
  char* pinned;
  char* cursors;
  char* staging;
  pipe_shape shape;
  u32 me;

  [[nodiscard]] USHER_INLINE pipe_view pipe_to(u32 peer) const {
    return pipe_between(pinned, shape, me, party_of(peer, me));
  }
  [[nodiscard]] USHER_INLINE pipe_view pipe_from(u32 peer) const {
    return pipe_between(pinned, shape, party_of(peer, me), me);
  }
  [[nodiscard]] USHER_INLINE pipe_cursor& sending(u32 peer) const {
    return reinterpret_cast<pipe_cursor*>(cursors)[u64{2} * peer];
  }
  [[nodiscard]] USHER_INLINE pipe_cursor& receiving(u32 peer) const {
    return reinterpret_cast<pipe_cursor*>(cursors)[u64{2} * peer + 1];
  }
  /// For a tray that is being filled: its finished positions, and from bit 16, the skipped ones.
  [[nodiscard]] USHER_INLINE u32* filled(u32 peer, u32 position) const {
    return counts() + ((2 * peer << shape.ring_bits) + shape.tray_of(position));
  }
  /// For a tray that has arrived: its head, as the poller saw it.
  [[nodiscard]] USHER_INLINE u32* head(u32 peer, u32 position) const {
    return filled(peer, position) + shape.trays();
  }
  [[nodiscard]] USHER_INLINE char* staged(u32 peer, u32 position) const {
    const u32 index = peer * shape.per_lap() + (position & (shape.per_lap() - 1));
    return in_global_memory(staging) + u64{index} * shape.stride;
  }

 private:
  [[nodiscard]] USHER_INLINE u32* counts() const {
    return reinterpret_cast<u32*>(&sending(shape.others()));
  }
};

/// A lane's share of a poll: the flags of two neighbouring trays. One instruction then reads all
/// of the group's flags. A second instruction would wait wherever it shared a cache line with it.
struct flag_pair {
  u32 position;  // of the first tray
  u32 skipped;   // 1 if the poll starts at an odd tray; it then sees one tray fewer
  bool is_read;

  /// For a poll of at most `trays` from `limit` on.
  template <class Lanes>
  USHER_INLINE static flag_pair of(Lanes group, pipe_shape shape, u32 limit, u32 trays) {
    const u32 skipped = shape.tray_of(limit) % 2;
    const u32 ahead = 2 * rank_in(group);
    return {limit + ((ahead - skipped) << shape.tray_bits), skipped,
            ahead < smaller(trays, shape.trays())};
  }

  /// How many trays in a row, from the poll's start, have a flag that is as expected.
  template <class Lanes>
  [[nodiscard]] USHER_INLINE u32 count_found(Lanes group, bool first, bool second) const {
    const u32 firsts = count_leading(group, is_read && (first || rank_in(group) < skipped));
    const u32 seconds = count_leading(group, is_read && second);
    return smaller(2 * firsts, 2 * seconds + 1) - skipped;
  }
};

/// Makes the group the poller of a window that has no room. Returns the window as it was, which
/// `needs_poll` exactly if that succeeded. Storing a new window ends the turn.
template <class Lanes>
USHER_INLINE pipe_window begin_poll(Lanes group, pipe_cursor& cursor) {
  return pipe_window{by_leader(group, [&]() -> u64 {
    const pipe_window old{fetch_or(&cursor.window, pipe_window::polling)};
    if (old.room() > 0 && (old.bits & pipe_window::polling) == 0)
      fetch_xor(&cursor.window, pipe_window::polling);  // another poller has just opened it
    return old.bits;
  })};
}

}  // namespace usher::detail
