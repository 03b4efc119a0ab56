// The arbiter's end of the rings of posts.
#include "transport/slot_server.hpp"

namespace usher::detail {
namespace {

u32 handle_of(message post) { return static_cast<u32>(post.meta & low_bits(handle_bits)); }

}  // namespace

failure slot_server::apply_post(const channel_state& at, line seen) {
  const message sent = decode(seen);
  const u32 handle = handle_of(sent);
  const errc cause = handler_.post(handle, caller(at.index),
                                   static_cast<u32>(sent.meta >> handle_bits), sent.value);
  // A host thread's post crossed its object's end. That must not fail all the others.
  if (cause == errc::stale_ref && at.index >= max_participants) return {};
  return {cause, handle, 0};
}

/// Applies the next posts together, as far as they are for one object, and returns their number.
/// It returns zero if they must be taken one by one.
u32 slot_server::take_run(channel_state& at, u32 handle) {
  if (at.swept_count != 0 || at.refusal != 0) return 0;
  return handler_.post_all(handle, {*at.wire, at.ring_position, handle});
}

void slot_server::take_one(channel_state& at, line seen) {
  const u32 place = at.ring_position++ % ring_lines;
  if (at.swept_count != 0 && at.swept[place]) {
    at.swept.reset(place);
    --at.swept_count;
  } else if (at.refusal == 0) {
    if (const failure cause = apply_post(at, seen); cause.code != errc::ok)
      faults_.fail(at.index, cause);
  }
}

bool slot_server::drain_ring(u32 channel_index) {
  channel_state& at = channels_[channel_index];
  const u32 start = at.ring_position;
  u32 shown = start;
  u32 declined = no_object;
  while (at.ring_position - start < ring_lines) {
    const line seen = wire_load(&at.wire->ring[at.ring_position % ring_lines]);
    if (!has_tag(seen, ring_tag(at.ring_position))) break;
    const u32 handle = handle_of(decode(seen));
    if (const u32 count = handle == declined ? 0 : take_run(at, handle); count != 0) {
      at.ring_position += count;
    } else {
      declined = handle;
      take_one(at, seen);
    }
    // Senders that wait for room need not wait for the whole ring.
    if (at.ring_position - shown >= 256) {
      shown = at.ring_position;
      wire_store(&at.wire->ring_taken, shown - ring_start);
    }
  }
  if (at.ring_position == start) return false;
  if (at.ring_position != shown) wire_store(&at.wire->ring_taken, at.ring_position - ring_start);
  note_use(at, at.ring_position - start);
  return true;
}

/// Returns the first error. Posts commute, so it does no harm that these overtake an earlier one.
std::optional<failure> slot_server::sweep_ring(channel_state& at) {
  std::optional<failure> first;
  for (u32 position = at.ring_position; position != at.ring_position + ring_lines; ++position) {
    const line seen = wire_load(&at.wire->ring[position % ring_lines]);
    if (!has_tag(seen, ring_tag(position)) || at.swept[position % ring_lines]) continue;
    at.swept.set(position % ring_lines);
    ++at.swept_count;
    const failure cause = apply_post(at, seen);
    if (cause.code != errc::ok && !first) first = cause;
  }
  return first;
}

void slot_server::sweep_rings() {
  for (const u32 index : connected_) {
    if (channels_[index].refusal != 0) continue;
    if (const auto cause = sweep_ring(channels_[index])) faults_.fail(index, *cause);
  }
}

}  // namespace usher::detail
