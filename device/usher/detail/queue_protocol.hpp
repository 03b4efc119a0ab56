// The part of the wire protocol that belongs to queues.
//
// A queue's pinned memory is a status line and an array of chunks. The arbiter writes the status
// line, and workers read it to learn whether there are tasks to take, whether tasks are wanted, and
// whether the round is over. A round is one use of the queue, from its creation or `reset` to its
// end. Tasks travel in chunks. A task that was sent with `push_to` is directed: only the
// participant that it names may run it. Any other is stealable.
//
// Directed tasks pass the arbiter by, in pipes, which follow the chunks in pinned memory. It opens
// them when a worker first sends such a task, and describes them in a second status line.
//
// Invariants
//  1. A chunk has one owner at a time: the sender from `reserve` to `submit`, the arbiter from then
//     until `take`, and the taker from then until `release`.
//  2. The arbiter cannot see the tasks in a participant's memory, so it counts credits instead.
//     A `take` or `wake` lends the participant one. It returns its credits with `settle`, only at a
//     moment when it has no task, queued or running. So a participant with a task always has a
//     credit.
//  3. A participant ships or frees a tray of the present round only while it has a credit. So with
//     no credit out the pipes stand still, and the arbiter can see whether they are empty.
//  4. Hence a round is finished exactly when the queue is closed, no producer is open, the arbiter
//     has no task, no chunk is lent out, no credit is out and the pipes are empty. Chunks count
//     because `submit` is a post, which a later `settle` or `close` can overtake.
//  5. Only a worker in `drain_rounds` keeps tasks for the next round in its own memory: it carries
//     them. They need no credit until that round opens. Its team posts their number before it
//     arrives at the meeting, and the arbiter lends the credit as it opens the round.
#pragma once

#include <usher/detail/pipe_protocol.hpp>

namespace usher::detail {

inline constexpr u32 max_task_bytes = 256;
inline constexpr u32 chunk_bytes = 8192;

/// A task's destination is a participant's index, or one of these.
inline constexpr u32 anywhere = 255;
inline constexpr u32 next_round_only = 254;

/// Where the second status line is. A GPU's reads of one cache line of pinned memory go one at a
/// time.
inline constexpr u32 pipe_status_at = 128;

/// For that reason, too, the end of a round in `drain_rounds` is repeated in lines that few
/// participants share.
inline constexpr u32 end_lines = 8;
USHER_INLINE constexpr u32 end_line_at(u32 participant) {
  return 256 + participant % end_lines * 128;
}
inline constexpr u32 status_bytes = end_line_at(0) + end_lines * 128;

/// Where in the status lines the arbiter counts the rounds that `next_round` has opened. With those
/// of its own `reset` calls, that tells an owner the present round.
inline constexpr u32 opened_rounds_at = 32;

/// Rounds count from here, so a queue's third round crosses the wrap point.
inline constexpr u32 first_round = 0U - 2;

/// The requests to a queue, each of which is answered at once. Messages that need no answer are in
/// `queue_post`.
enum class queue_op : u8 {
  current_round,  // less those that `next_round` has opened
  reserve,
  take,
  settle,
  close,
  cancel,
  reset,  // the value is the new round, counted in that way
  open_producer,
  close_producer,
  abandon = 9 | op::after_faults,
  wake = 10,  // asks for a credit to cover a tray, whose head is the value; the reply has the round
  next_round = 11,  // the value is the barrier's identity; the reply is a `round_news`
  list = 12,        // a bulk request for one piece of what is left
};

/// `unknown` is what zeroed memory reads as. `idle` means that no task is left anywhere, but that
/// more may still be pushed. `crowded` is `running`, once the pool has been half full in this
/// round.
enum class queue_phase : u8 { unknown, running, idle, finished, cancelled, broken, crowded };

/// The first word of the status line. The second has a bit for each participant for which the
/// arbiter holds directed tasks.
struct queue_status {
  u32 round;
  queue_phase phase;
  bool demand;    // the arbiter wants more tasks to hand out
  u32 available;  // how many takes would succeed, up to 31
  u32 culprit;    // 23 bits: the participant that broke the queue
};

USHER_INLINE constexpr u64 pack(queue_status n) {
  return u64{n.round} << 32 | n.culprit << 9 | n.available << 4 | (n.demand ? 8U : 0U) |
         static_cast<u8>(n.phase);
}

USHER_INLINE constexpr queue_status unpack_queue_status(u64 word) {
  const u32 low = static_cast<u32>(word);
  return {static_cast<u32>(word >> 32), static_cast<queue_phase>(low & 7), (low & 8) != 0,
          low >> 4 & 31, low >> 9};
}

inline constexpr u32 most_piped_participants = 32;
inline constexpr u32 most_tray_tasks = 256;  // one worker runs them all
/// The most that a queue's pipes take of a participant's memory, for cursors and for trays.
inline constexpr u32 queue_cursor_bytes = 16 << 10;
inline constexpr u32 queue_staging_bytes = (1024 + 32) << 10;

/// The second status line, which is zero until the pipes are open.
struct pipe_status {
  u64 plan;       // a `pipe_plan`, which never changes
  u64 reachable;  // a bit for each participant that uses the pipes

  [[nodiscard]] USHER_INLINE bool reaches(u32 participant) const {
    return plan != 0 && participant < max_participants && (reachable >> participant & 1) != 0;
  }
};

struct pipe_plan {
  u32 first_chunk;  // the pipes start where a chunk of this number would
  u8 parties;
  u8 tray_bits;
  u8 ring_bits;
  u8 unused;
};

/// Who sends tasks, which decides what the arbiter checks before it accepts them.
enum class sender : u8 {
  host,       // needs the queue to be open
  producer,   // needs its token to be open
  worker,     // holds a credit
  hand_back,  // holds a credit and is leaving, so it may overdraw the capacity
};

/// The value of a `reserve`. Its reply's value is a chunk's number.
struct reservation {
  u32 count;
  u32 destination;  // a participant, or `anywhere`
  sender from;
  bool patient;  // would sooner ask again than have a queued chunk copied out to make room
  u32 token;     // of the producer, if one sends
};

USHER_INLINE constexpr u64 pack(reservation r) {
  return u64{r.token} << 32 | (r.patient ? 1U : 0U) << 26 | u32{static_cast<u8>(r.from)} << 24 |
         r.destination << 16 | r.count;
}

USHER_INLINE constexpr reservation unpack_reservation(u64 word) {
  const u32 low = static_cast<u32>(word);
  return {low & 0xffff, low >> 16 & 0xff, static_cast<sender>(low >> 24 & 3), (low >> 26 & 1) != 0,
          static_cast<u32>(word >> 32)};
}

/// The value of a `take`: the most stealable tasks, and the most directed ones, that the taker has
/// room for. A reply brings only one of the two sorts.
struct take_request {
  u32 round;
  u32 tasks;
  u32 directed;
};

USHER_INLINE constexpr u64 pack(take_request a) {
  return u64{a.round} << 32 | a.tasks << 16 | a.directed;
}

USHER_INLINE constexpr take_request unpack_take_request(u64 word) {
  const u32 low = static_cast<u32>(word);
  return {static_cast<u32>(word >> 32), low >> 16, low & 0xffff};
}

/// The value of the reply to a `take`.
struct delivery {
  u32 chunk;
  u32 count;
  bool directed;  // sent with `push_to`: never to be passed on
  bool more;      // another take would succeed
};

USHER_INLINE constexpr u64 pack(delivery d) {
  return u64{d.chunk} << 32 | (d.more ? 1U : 0U) << 17 | (d.directed ? 1U : 0U) << 16 | d.count;
}

USHER_INLINE constexpr delivery unpack_delivery(u64 word) {
  return {static_cast<u32>(word >> 32), static_cast<u32>(word) & 0xffff, (word >> 16 & 1) != 0,
          (word >> 17 & 1) != 0};
}

/// The value of the reply to `next_round`.
struct round_news {
  u32 round;
  u32 tasks;  // that wait in it, or as many as fit here
};

/// The flags in the `extra` of that reply.
struct round_flag {
  static constexpr u32 has_pooled = 1;     // some of the tasks are in the arbiter's pool
  static constexpr u32 was_cancelled = 2;  // so carried tasks are dropped, and get no credit
  static constexpr u32 must_stop = 4;      // a team in `drain_rounds` has asked for that
};

/// What workers in `drain_rounds` bring to a meeting. They add theirs up in one word.
struct carried {
  u32 tasks;    // 24 bits
  u32 workers;  // 20 bits: those that have any
  u32 stops;    // 20 bits: the warps that want no further round
};

USHER_INLINE constexpr u64 pack(carried c) {
  return u64{c.tasks} << 40 | u64{c.workers} << 20 | c.stops;
}

USHER_INLINE constexpr carried unpack_carried(u64 word) {
  return {static_cast<u32>(word >> 40), static_cast<u32>(word >> 20 & low_bits(20)),
          static_cast<u32>(word & low_bits(20))};
}

/// The index of a post to a queue. The comment gives its value.
enum class queue_post : u8 {
  submit,     // a chunk's number
  release,    // a chunk's number
  give_back,  // a chunk's number: the taker kept only its first task
  progress,   // tasks run
  entered,    // nothing: the participant has gained its first worker
  left,       // the high-water mark of its tasks: it has lost its last
  watching,   // 1 or -1: a host thread begins or ends its wait for the round
  carry,      // a team's `carried`: it is about to arrive at the meeting
};

}  // namespace usher::detail
