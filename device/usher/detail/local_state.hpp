// What a participant keeps in its own memory, and how a ref finds it.
#pragma once

#include <usher/detail/strip_request.hpp>

namespace usher::detail {

/// A ticket lock on one slot. The tags travel in the word that passes the turn on. The tickets of
/// all warp slots come from one counter, `next_warp`.
struct alignas(64) slot_turn {
  u32 next;
  u64 serving;  // ticket (24 bits) | answer (1) | head (2) | cells (32), from the top down
};

/// A slot for lone callers. The word is like `serving`, with a delay in place of the ticket, and
/// all ones while the slot is taken.
struct alignas(64) lone_turn {
  u64 word;
};

/// A read of pinned memory takes over a microsecond. One sent straight after a request gets there
/// before the arbiter can have answered, and holds up the next. So the first waits these cycles.
inline constexpr u32 answer_delay = 1000;

/// Slot tickets count from here, so every run crosses the wrap point early.
inline constexpr u32 ticket_start = 0U - 64;

/// Lets the threads that wait for one value share one parked request.
struct alignas(16) shared_wait {
  u64 key;
  u64 old;
};

inline constexpr u32 shared_waits = 256;

/// The bytes of scratch memory that each warp in `drain` uses.
inline constexpr u32 stack_bytes = 28 * 1024;
inline constexpr u32 box_bytes = 8 * 1024;
inline constexpr u32 max_box_tasks = 256;
inline constexpr u32 workspace_bytes = stack_bytes + 2 * box_bytes + max_box_tasks;

/// Where a crowd gathers its adds to some neighbouring elements of an array; see strips.hpp.
struct strip {
  alignas(128) u64 joins[strip_elements];
  line results[slot_cells];  // the arbiter's last answer
  u32 turn;
};

inline constexpr u32 crowd_counts = 1024;

struct local_state {
  // Constant after attach.
  const region_header* header;
  channel* wire;
  u64 heartbeat_limit;
  u64 team_limit;
  char* workspaces;
  u32* workspace_taken;
  strip* strips;
  u32 strip_count;
  u32 workspace_count;
  u32 channel_index;
  u32 resident_threads;
  u32 cores;      // that the process may use
  u32* bells;     // see ticket_lock.hpp
  void* process;  // for host-side error messages

  alignas(128) u64 failed;  // a packed `failure`, set once
  u64 failing;              // won by the thread that sets `failed`
  u64 faults_returned;      // by try and timed forms, since ~arbiter began
  u64 first_return_time;

  // The watch on the arbiter. The thread that wins `next_check` owns the rest.
  alignas(128) u64 next_check;
  u64 last_beat;
  u64 last_beat_time;
  u64 unchanged_reads;

  alignas(128) u32 ring_next;
  alignas(128) u32 ring_taken;  // a copy of the arbiter's position
  u32 ring_reader;              // held by the one thread that refreshes the copy

  // See crowd.hpp.
  alignas(128) u64 strip_users;  // a key | the groups that are in the strips, 32 bits each
  u64 strips_rest_until;
  alignas(128) u32 crowds[crowd_counts];

  alignas(128) u32 team_arrivals;  // see team::sync
  u32 team_departures;             // threads of a CPU participant that have left the present launch

  alignas(128) u32 next_warp;  // a warp slot, modulo their number; the quotient is its ticket
  alignas(128) slot_turn turns[call_slots + warp_slots];  // those of lone slots are not used
  lone_turn lone_turns[lone_slots];
  u32 parks[park_slots];
  shared_wait waits[shared_waits];
  u32 objects[max_objects];  // by directory index: the serial whose state is set up
};

/// The way from a participant to one object.
struct port {
  local_state* self;
  channel* wire;
  u32 handle;
  u8 gpu;      // made for a GPU participant
  u8 host;     // made for host threads, where an error ends one call and not the participant
  u8 funnels;  // how many ways this participant splits a contended add
};

/// A port, and the object's state in the participant's own memory.
struct binding {
  port to;
  char* state;
  u32 serial;  // even, and rises with each binding that the participant is given
  u32 zeroed;  // how many bytes of `state` the first caller sets up
};

static_assert(sizeof(port) == 24 && sizeof(binding) == 40);

}  // namespace usher::detail
