// The part of the wire protocol that belongs to mailboxes.
//
// A mailbox is a barrier and a set of pipes. Its pinned memory is a status word, which the arbiter
// sets to a `failure` when the barrier breaks; the pipes; and a front for each pipe, which takes
// the first messages of a phase. A phase goes like this:
//  1. Each party sends, into the fronts until it finds one full and then into trays. It handles
//     trays that arrive whenever it has shipped one or found no room.
//  2. Its last warp to finish ships the part-filled trays, and writes each pipe's `end`, which says
//     how many messages are in the front and where the trays stop. That warp then reads the
//     other parties' ends.
//  3. The party handles each front once its end has come, and trays until it has claimed all of
//     those before every end.
//  4. It arrives at the barrier, which sums the messages sent. No party sends for the next phase
//     before all have arrived. So trays need not say which phase they belong to, and fronts need no
//     flag to say that they are free.
//
// Where a mailbox spans machines, each has all the pipes. A party posts every flag that it writes,
// and the arbiters copy it, with its tray or front, to the machine of the party at the other end.
#pragma once

#include <usher/detail/arrival.hpp>
#include <usher/detail/pipe_protocol.hpp>

namespace usher::detail {

inline constexpr u32 max_message_bytes = 256;
inline constexpr u32 max_mailbox_parties = 256;
inline constexpr u32 mailbox_status_bytes = 256;

/// A mailbox also takes the codes of `barrier_op`.
enum class mailbox_op : u8 {
  take_part = 2,  // from a host thread: the index is a party, and the value its participant
};

/// The index of a post to a mailbox. Its value is the flag; or with `waiting`, a number that
/// changes while trays move.
struct mailbox_post {
  enum class kind : u8 { ready, freed, end, waiting };

  kind what;
  u32 from;
  u32 to;
  u32 tray;
};

USHER_INLINE constexpr u32 pack(mailbox_post p) {
  return u32{static_cast<u8>(p.what)} << 24 | p.from << 16 | p.to << 8 | p.tray;
}

USHER_INLINE constexpr mailbox_post unpack_mailbox_post(u32 index) {
  return {static_cast<mailbox_post::kind>(index >> 24), index >> 16 & 0xff, index >> 8 & 0xff,
          index & 0xff};
}

/// A front has room for no messages, or for a power of two of them from this up.
inline constexpr u32 least_front_size = 32;
/// For a party's only pipe. Two share this much, and more have a quarter each.
inline constexpr u32 most_front_bytes = 128U << 10;
static_assert(most_front_bytes / 4 <= 0xffff, "a pipe_end counts a front in 16 bits");
/// Lanes that send to the same party together make one packet on the bus, so packets shrink as
/// parties grow. Trays are faster for more messages than this, over the square of the other
/// parties.
inline constexpr u32 front_allowance = 40'000;

/// The sizes of a mailbox's parts.
struct mailbox_plan {
  pipe_shape shape;
  u32 front_size;

  [[nodiscard]] USHER_INLINE constexpr u32 front_bytes() const { return front_size * shape.stride; }
  /// Without the status word.
  [[nodiscard]] USHER_INLINE constexpr u64 pinned_bytes() const {
    return shape.pinned_bytes() + u64{shape.parties} * shape.others() * front_bytes();
  }
  /// Only messages of several pieces pass through a copy of the front; see place_in_front.
  [[nodiscard]] USHER_INLINE constexpr u64 staging_bytes() const {
    return shape.staging_bytes() + (shape.stride > 16 ? u64{shape.others()} * front_bytes() : 0);
  }
  /// `pipes` is the start of the first pipe.
  [[nodiscard]] USHER_INLINE char* front_between(char* pipes, u32 from, u32 to) const {
    return pipes + shape.pinned_bytes() + u64{pipe_number(shape, from, to)} * front_bytes();
  }
};

/// The fronts get what the pipes leave of `pinned_bytes`.
USHER_INLINE constexpr mailbox_plan plan_mailbox(u32 parties, u32 stride, u64 pinned_bytes) {
  const pipe_shape shape =
      plan_pipes(parties, stride, most_tray_bytes / 4, most_trays, pinned_bytes);
  const u32 longest = most_front_bytes / smaller(larger(shape.others(), 1U), 4U);
  mailbox_plan plan{shape, 0};
  for (mailbox_plan next{shape, least_front_size};
       next.front_bytes() <= longest && next.pinned_bytes() <= pinned_bytes &&
       shape.others() * shape.others() * next.front_size <= front_allowance;
       next.front_size *= 2) {
    plan = next;
  }
  return plan;
}

/// A party's `awaited` has, in its high half, the positions before the ends that it has read, less
/// those of the trays that it has claimed. That wraps, but once all ends are read it is at most
/// what the pipes hold. So the word equals `all_ends_read` just when nothing is left to claim.
inline constexpr u64 all_ends_read = 1;
USHER_INLINE constexpr u64 awaited_positions(u32 count) { return u64{count} << 32; }
static_assert(u64{max_mailbox_parties} * most_trays * most_tray_bytes / 4 >> 32 == 0);

/// A mailbox's state in a party's own memory. The pipes' cursors follow it, then their trays, and
/// then their fronts. The last block to arrive at the barrier clears the counts of the phase.
struct alignas(256) mailbox_state {
  team_meeting meeting;
  alignas(128) u32 phases;    // that have ended
  alignas(128) u32 started;   // blocks that have begun this phase
  alignas(128) u32 produced;  // blocks that have sent all their messages
  alignas(128) u64 awaited;
  alignas(128) u64 moved;  // rises with each tray's worth of messages that is shipped or handled
  u64 next_report;
};

/// The way from one party to a mailbox.
struct mailbox_port {
  binding at;
  char* pinned;
  u64 patience;  // for the blocks of a team to start
  pipe_shape shape;
  u32 me;
  u16 front_size;
  bool spans_machines;

  [[nodiscard]] USHER_INLINE mailbox_state& state() const {
    return *reinterpret_cast<mailbox_state*>(at.state);
  }
  [[nodiscard]] USHER_INLINE pipe_port pipes() const {
    return {pinned + mailbox_status_bytes, at.state + sizeof(mailbox_state), at.state + at.zeroed,
            shape, me};
  }
  [[nodiscard]] USHER_INLINE char* front_to(u32 peer) const {
    return in_global_memory(plan().front_between(pipes().pinned, me, party_of(peer, me)));
  }
  [[nodiscard]] USHER_INLINE char* front_from(u32 peer) const {
    return in_global_memory(plan().front_between(pipes().pinned, party_of(peer, me), me));
  }
  [[nodiscard]] USHER_INLINE char* staged_front(u32 peer) const {
    return in_global_memory(pipes().staging) + shape.staging_bytes() +
           u64{peer} * plan().front_bytes();
  }

 private:
  [[nodiscard]] USHER_INLINE mailbox_plan plan() const { return {shape, front_size}; }
};

}  // namespace usher::detail
