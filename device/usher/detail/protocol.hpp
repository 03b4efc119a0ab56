// The wire protocol: what participants and the arbiter keep in pinned memory.
//
// Invariants
//  1. Each word has one writer, named beside it. Nobody clears a word while its channel is in use,
//     and a participant only loads and stores.
//  2. A message is one `line`. Both of its words carry the same 2-bit tag, so a reader that finds
//     the expected tag in both has the whole message, however the writes were split. In a narrow
//     request or a strip's, a message is one word; see narrow_request.hpp and strip_request.hpp.
//  3. A line is rewritten only after its reader has answered it, and each rewrite changes its tag.
//     The exceptions are a withdrawal, which overwrites a parked request's head, and the second
//     word of a long answer.
//  4. A call slot holds one thread's request, and a warp slot one for several lanes; neither ever
//     waits for another caller. A park slot holds one request that may. So waiting callers cannot
//     use up the other slots.
//  5. Shared words hold offsets and handles, never pointers. Zeroed memory is the initial state.
#pragma once

#include <usher/detail/config.hpp>
#include <usher/status.hpp>

namespace usher::detail {

inline constexpr u64 protocol_magic = 0x0000'7265'6873'7521;
inline constexpr u64 protocol_version = 16;

inline constexpr u32 max_participants = 64;
inline constexpr u32 max_processes = 64;
/// Participants have the first channels. Each process has one more, for its host threads.
inline constexpr u32 max_channels = max_participants + max_processes;

/// Callers queue for most call slots. The last few are for lone callers, who take one only if it is
/// free.
inline constexpr u32 call_slots = 64;
inline constexpr u32 lone_slots = 8;
inline constexpr u32 queued_slots = call_slots - lone_slots;
/// Groups of lanes take the warp slots in turn, and the arbiter serves them in that order. They are
/// numbered after the call slots.
inline constexpr u32 warp_slots = 128;
inline constexpr u32 lane_cells = 2;
inline constexpr u32 slot_cells = 32;
inline constexpr u32 park_slots = 32;
inline constexpr u32 ring_lines = 2048;

// The low bits of a handle index the directory. The high bits count how often that entry has been
// reused, which is how a stale ref is told from a live one.
inline constexpr u32 directory_bits = 15;
inline constexpr u32 handle_bits = 29;
inline constexpr u32 max_objects = 1U << directory_bits;
/// The handle of a port that leads to no object.
inline constexpr u32 no_object = 0;

USHER_INLINE constexpr u32 directory_index(u32 handle) { return handle % max_objects; }

/// The code of an operation. Each kind of object numbers its own from zero, in an enumeration
/// beside its ref. The slots carry a code without knowing what it means, and look only at these
/// flags.
struct op {
  /// Each lane has two operands, and so takes two cells.
  static constexpr u8 two_cells = 0x20;
  /// The request lets others see the caller's writes, as an unlock does. It is served only after
  /// every channel has been checked for a fault, so it cannot overtake a write that was given up.
  static constexpr u8 after_faults = 0x40;
  /// Waiting requests are granted in order of arrival, so they have first claim on park slots.
  static constexpr u8 in_order = 0x80;

  op() = default;

  template <class Code>
    requires stl::is_enum_v<Code>
  USHER_INLINE constexpr op(Code code) : bits{static_cast<u8>(code)} {}

  template <class Code>
  [[nodiscard]] USHER_INLINE constexpr Code as() const {
    return static_cast<Code>(bits);
  }
  [[nodiscard]] USHER_INLINE constexpr bool has(u8 flag) const { return (bits & flag) != 0; }
  [[nodiscard]] USHER_INLINE constexpr u32 cells_per_lane() const { return has(two_cells) ? 2 : 1; }
  USHER_INLINE friend constexpr bool operator==(op a, op b) { return a.bits == b.bits; }

  u8 bits = 0;
};

/// The one code that belongs to the slots themselves. No kind of object may use its number.
enum class slot_op : u8 { withdraw = 0x1f };

struct message {
  u64 meta;  // 60 bits
  u64 value;
};

inline constexpr u32 tag_mask = 3;

USHER_INLINE constexpr line encode(u32 tag, message m) {
  const u64 top = u64{tag & tag_mask} << 62;
  return {top | (m.value >> 62) << 60 | m.meta, top | (m.value & low_bits(62))};
}

USHER_INLINE constexpr message decode(line l) {
  return {l.first & low_bits(60), (l.first >> 60) << 62 | (l.second & low_bits(62))};
}

USHER_INLINE constexpr bool has_tag(line l, u32 tag) {
  return l.first >> 62 == (tag & tag_mask) && l.second >> 62 == (tag & tag_mask);
}

/// The `meta` of a request's head. With no cells, the head's value is the only operand.
struct request_head {
  u32 handle;
  op code;
  u32 cells;
};

USHER_INLINE constexpr u64 pack(request_head h) {
  return h.handle | u64{h.code.bits} << 32 | u64{h.cells} << 40;
}

USHER_INLINE constexpr request_head unpack_request_head(u64 meta) {
  return {static_cast<u32>(meta), static_cast<slot_op>(meta >> 32), static_cast<u32>(meta >> 40)};
}

/// A second request, which the arbiter makes for the caller as soon as it has granted a parked one.
/// That saves a trip. It has the same value, and an index of zero.
struct sequel {
  u32 handle = no_object;
  op code{};
};

/// In a reply's `extra`: the parked request was granted, and this is the reply to its sequel.
inline constexpr u32 from_sequel = 1U << 31;

/// What a parked request says beyond its head.
struct park_terms {
  u32 index = 0;
  sequel then{};
  bool follows_posts = false;  // it is served only once the ring is applied up to `ring_end`
  u32 ring_end = 0;
};

USHER_INLINE constexpr message pack(park_terms t) {
  return {u64{t.follows_posts ? 1U : 0U} << 40 | u64{t.then.code.bits} << 32 | t.index,
          u64{t.ring_end} << 32 | t.then.handle};
}

USHER_INLINE constexpr park_terms unpack_park_terms(message m) {
  return {static_cast<u32>(m.meta),
          {static_cast<u32>(m.value), static_cast<slot_op>(m.meta >> 32)},
          (m.meta >> 40 & 1) != 0,
          static_cast<u32>(m.value >> 32)};
}

/// What one lane asks. `second` travels only with an `op::two_cells` operation.
struct operands {
  u32 index = 0;
  u64 value = 0;
  u64 second = 0;
};

struct reply {
  errc code = errc::ok;
  // 24 bits, and `from_sequel`. With `owner_died` and `peer_failed`: the participant at fault.
  u32 extra = 0;
  u64 value = 0;
};

USHER_INLINE constexpr message pack(reply r) {
  return {u64{static_cast<u8>(r.code)} << 32 | r.extra, r.value};
}

USHER_INLINE constexpr reply unpack_reply(message m) {
  return {static_cast<errc>(m.meta >> 32), static_cast<u32>(m.meta), m.value};
}

/// Why a participant, or the whole run, ended. It packs into one word, which is zero until then.
struct failure {
  errc code;
  u32 handle;
  u32 culprit;  // 24 bits
};

USHER_INLINE constexpr u64 pack(failure f) {
  return static_cast<u8>(f.code) | u64{f.handle} << 8 | u64{f.culprit} << 40;
}

USHER_INLINE constexpr failure unpack_failure(u64 word) {
  return {static_cast<errc>(word), static_cast<u32>(word >> 8), static_cast<u32>(word >> 40)};
}

/// What a failed participant's other calls report. It must not read as "try again", though a plain
/// push fails with `full`, and a word from shared memory may be anything.
USHER_INLINE constexpr failure as_fault(failure cause) {
  if (cause.code == errc::full) cause.code = errc::out_of_memory;
  if (!status{cause.code}.failed()) cause.code = errc::protocol_error;
  return cause;
}

/// The tags last used in a call slot or a warp slot. Both ends keep a copy. A cell has a phase bit
/// of its own, because it may go unused for any number of requests.
struct slot_tags {
  u32 cells = 0;   // one bit a cell, for the request and its reply
  u32 head = 0;    // counts requests
  u32 answer = 0;  // flips with each request that has no cells

  [[nodiscard]] USHER_INLINE constexpr slot_tags after(u32 cell_count) const {
    return {cells ^ static_cast<u32>(low_bits(cell_count)), (head + 1) & tag_mask,
            answer ^ (cell_count == 0 ? 1U : 0U)};
  }
  [[nodiscard]] USHER_INLINE constexpr u32 cell(u32 index) const { return cells >> index & 1; }
};

struct call_slot {
  alignas(128) line head;    // participant
  line cells[lane_cells];    // participant
  alignas(128) line answer;  // arbiter
  line answers[lane_cells];  // arbiter
};

struct warp_slot {
  alignas(128) line cells[slot_cells];    // participant
  alignas(128) line answers[slot_cells];  // arbiter
};

/// All three lines carry the number of the request. A withdrawal takes the next number, writes
/// only the head, and is answered once the request has been dropped or undone.
struct park_slot {
  alignas(64) line head;    // participant
  line terms;               // participant
  alignas(64) line answer;  // arbiter
};

/// Ring positions count from here, so every run crosses the wrap point early.
inline constexpr u32 ring_start = 0U - ring_lines;

/// The lap, counted from 1, which is what makes a zeroed ring empty.
USHER_INLINE constexpr u32 ring_tag(u32 position) {
  return (position - ring_start) / ring_lines + 1;
}

struct channel {
  call_slot calls[call_slots];
  park_slot parks[park_slots];
  alignas(128) line ring[ring_lines];  // participant: posts, which get no reply
  alignas(128) u64 ring_taken;         // arbiter: how many posts it has applied
  alignas(128) u64 fault;              // participant: its first failure
  u64 foreign_fault;                   // a GPU thread that was given this CPU participant's ref
  alignas(128) u64 refusal;            // arbiter: why it no longer serves this participant
  u64 arbiter_silent;                  // the participant's process: it runs, and hears no heartbeat
  u64 closing;                         // the participant's process: ~arbiter waits for its work
};

/// Host threads call one at a time, so only a participant has warp slots. Their heads lie together,
/// and the arbiter finds several new ones in each cache line.
struct participant_channel {
  channel common;
  alignas(128) line warp_heads[warp_slots];  // participant
  warp_slot warps[warp_slots];
};

/// The lines of a call slot or a warp slot. Only a call slot has an `answer` without cells.
struct slot_lines {
  line* head;
  line* cells;
  line* answers;

  USHER_INLINE static slot_lines of(channel& wire, u32 slot) {
    if (slot < call_slots)
      return {&wire.calls[slot].head, wire.calls[slot].cells, wire.calls[slot].answers};
    auto& wide = reinterpret_cast<participant_channel&>(wire);
    const u32 which = slot - call_slots;
    return {&wide.warp_heads[which], wide.warps[which].cells, wide.warps[which].answers};
  }
};

struct region_header {
  u64 heartbeat_limit;                      // creator
  alignas(128) u64 heartbeat;               // arbiter: its own clock, which a GPU cannot read
  alignas(128) u64 abort;                   // the first host thread to abort: a `failure`
  alignas(128) u64 directory[max_objects];  // arbiter: the live handle at each index
};

static_assert(sizeof(line) == 16 && sizeof(call_slot) == 256 && sizeof(park_slot) == 128);
static_assert(sizeof(channel) == 37248 + call_slots * 256 && sizeof(region_header) == 262528);
static_assert(sizeof(participant_channel) == sizeof(channel) + u64{warp_slots} * 1040);

}  // namespace usher::detail
