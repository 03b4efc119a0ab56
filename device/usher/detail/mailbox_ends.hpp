// How the parties of a mailbox tell one another where a phase ends. In each party, the last warp to
// send its last message does all of this. See mailbox_protocol.hpp.
#pragma once

#include <usher/detail/mailbox_posts.hpp>

namespace usher::detail {

USHER_INLINE void publish_end(pipe_view pipe, pipe_end end, bool front_needs_fence) {
  if (front_needs_fence) fence_system();  // pairs with the acquire in read_ends
  wire_store(pipe.end(), end.bits);
}

/// Ships the part-filled trays, and writes each pipe's `end`. Returns the phase's number, whose
/// load it has overlapped with its own.
template <class Lanes>
USHER_INLINE u32 write_ends(Lanes group, const mailbox_port& m) {
  const pipe_port p = m.pipes();
  const u32 phases = load(&m.state().phases);
  for (u32 first = 0; first < p.shape.others(); first += size_of(group)) {
    const u32 peer = first + rank_in(group);
    const bool has_peer = peer < p.shape.others();
    const u32 asked = has_peer ? exchange(&p.sending(peer).in_front, 0U) : 0;
    u32 position = 0;
    const full_tray tray = has_peer ? close_tray(p, peer, position) : full_tray{};
    ship_and_relay(group, m, tray);
    const pipe_end end = pipe_end::of(phases + 1, smaller<u32>(asked, m.front_size), position);
    // A tray's fence has covered the front too.
    if (has_peer) publish_end(p.pipe_to(peer), end, asked != 0 && tray.count == 0);
    relay_flag(group, m, has_peer, {mailbox_post::kind::end, m.me, party_of(peer, m.me), 0},
               end.bits);
  }
  return phases + 1;
}

/// Copies the ends that have come into the party's own memory, and adds their trays to `awaited`.
/// Returns true, for the one time in the phase, when that has been done for every pipe.
template <class Lanes>
USHER_INLINE bool read_ends(Lanes group, const mailbox_port& m, u32 phase, u32 tries) {
  const pipe_port p = m.pipes();
  u64* const awaited = &m.state().awaited;
  for (u32 first = 0; first < p.shape.others(); first += size_of(group)) {
    const bool has_peer = first + rank_in(group) < p.shape.others();
    const u32 peer = has_peer ? first + rank_in(group) : first;
    u64* const note = &p.receiving(peer).note;
    const auto* flag = reinterpret_cast<const line*>(p.pipe_from(peer).end());
    const pipe_end last{load(note)};
    bool is_missing = has_peer && !last.is_of(phase);
    for (u32 left = tries; any_of(group, is_missing); --left) {
      if (left == 0) return false;
      if (!is_missing) continue;
      const pipe_end end{wire_load_acquire(flag).first};
      if (!end.is_of(phase)) continue;
      is_missing = false;
      if (end.in_front() != 0) fence_local();  // pairs with the acquire in front_reader
      store(note, end.bits);
      if (end.position() != last.position())
        add(awaited, awaited_positions(end.position() - last.position()));
    }
  }
  group.sync();
  if (leads(group)) add(awaited, all_ends_read);
  return true;
}

}  // namespace usher::detail
