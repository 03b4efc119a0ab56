// What a mailbox's party tells the arbiter during a phase: that it waits, and the flags that it has
// written for parties on other machines.
#pragma once

#include <usher/detail/mailbox_protocol.hpp>
#include <usher/detail/pipe_send.hpp>

namespace usher::detail {

USHER_OUTLINE errc post_to_mailbox(port to, mailbox_post what, u64 value) {
  return post(solo{}, to, pack(what), value);
}

/// Why the mailbox is broken, if it is. On a GPU this crosses the bus.
USHER_OUTLINE reply read_mailbox_status(port to, const char* pinned) {
  const u64 status = wire_load(reinterpret_cast<const u64*>(pinned));
  if (is_stale(to)) return {errc::stale_ref};
  return {unpack_failure(status).code, unpack_failure(status).culprit};
}

inline constexpr u64 report_interval = 1'000'000;

/// What a party does about once a `report_interval` while it waits or works. It learns whether a
/// peer has failed or its own blocks cannot start, and shows the arbiter that it waits, for
/// snapshots and stalls.
USHER_OUTLINE reply check_mailbox(port to, mailbox_state& state, const char* pinned, u32 blocks,
                                  u64 deadline) {
  const u64 due = load(&state.next_report);
  const u64 time = now();
  if (on_gpu && time > deadline && load(&state.started) != blocks) return {errc::not_resident};
  if (time < due || !compare_swap(&state.next_report, due, time + report_interval)) return {};
  if (const reply status = read_mailbox_status(to, pinned); status.code != errc::ok) return status;
  return {post_to_mailbox(to, {mailbox_post::kind::waiting, 0, 0, 0}, load(&state.moved))};
}

/// Passes a flag that this lane has written to the arbiter, for a party on another machine.
template <class Lanes>
USHER_INLINE void relay_flag(Lanes group, const mailbox_port& m, bool wrote, mailbox_post what,
                             u64 flag) {
  if (!m.spans_machines) return;
  const errc cause = wrote ? post_to_mailbox(m.at.to, what, flag) : errc::ok;
  if (const u32 failed = group.ballot(cause != errc::ok); failed != 0)
    stop(m.at.to, static_cast<errc>(group.shuffle(static_cast<u32>(cause), first_lane(failed))));
}

/// Ships each lane's tray, and returns whether any lane had one.
template <class Lanes>
USHER_INLINE bool ship_and_relay(Lanes group, const mailbox_port& m, full_tray tray) {
  if (!any_of(group, tray.count != 0)) return false;
  const pipe_port p = m.pipes();
  ship_trays(group, p, tray, 0);
  if (tray.count != 0) add(&m.state().moved, u64{1});
  relay_flag(
      group, m, tray.count != 0,
      {mailbox_post::kind::ready, m.me, party_of(tray.peer, m.me), p.shape.tray_of(tray.position)},
      ready_flag(p, tray, 0));
  return true;
}

}  // namespace usher::detail
