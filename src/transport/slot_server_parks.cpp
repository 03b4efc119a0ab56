// The arbiter's end of the park slots. See usher/detail/park.hpp.
#include <utility>

#include "transport/slot_server.hpp"

namespace usher::detail {

bool slot_server::serve_park(channel_state& at, u32 slot) {
  const park_slot& wire = at.wire->parks[slot];
  park_record& record = at.parks[slot];
  const line first = wire_load(&wire.head);
  const auto number = static_cast<u32>(first.first >> 62);
  if (number == record.number || !has_tag(first, number)) return false;
  const request_head head = unpack_request_head(decode(first).meta);
  if (head.code == slot_op::withdraw) {
    // A number that was skipped belongs to a request that is withdrawn before it was ever seen.
    if (number != ((record.number + 1) & tag_mask)) record.state = park_record::stage::done;
    record.number = number;
    withdraw_park(at, slot);
    return true;
  }
  const line second = wire_load(&wire.terms);
  if (!has_tag(second, number)) return false;
  const park_terms terms = unpack_park_terms(decode(second));
  if (terms.follows_posts && !has_applied_ring(at, terms.ring_end)) return false;
  record = {.number = number,
            .handle = head.handle,
            .asked = {head.code, true, caller(at.index), {terms.index, decode(first).value}},
            .then = terms.then};
  ask_parked(at, slot);
  return true;
}

/// A channel that is refused may have lines that will never be written.
bool slot_server::has_applied_ring(channel_state& at, u32 end) {
  const auto has_passed = [&] { return static_cast<i32>(at.ring_position - end) >= 0; };
  if (!has_passed()) drain_ring(at.index);
  return has_passed() || refusal_of(at.index) != 0;
}

void slot_server::ask_parked(channel_state& at, u32 slot) {
  park_record& record = at.parks[slot];
  record.state = park_record::stage::waiting;
  at.maybe_waiting |= u64{1} << slot;
  if (const auto answer = ask(at, record.handle, record.asked, at.address(slot, parked_cell)))
    answer_park(at, slot, *answer);
}

void slot_server::withdraw_park(channel_state& at, u32 slot) {
  park_record& record = at.parks[slot];
  const park_record::stage before = record.state;
  record.state = park_record::stage::withdrawing;
  if (before == park_record::stage::waiting) {
    handler_.withdraw(record.handle, at.address(slot, parked_cell));
  } else {
    answer_park(at, slot, {before == park_record::stage::granted ? errc::ok : errc::timed_out});
  }
}

void slot_server::answer_park(channel_state& at, u32 slot, reply answer) {
  park_record& record = at.parks[slot];
  const bool granted = answer.code == errc::ok;
  const bool unwanted = record.state == park_record::stage::withdrawing;
  if (granted && !unwanted && record.then.handle != no_object) {
    record.state = park_record::stage::before_sequel;
    sequels_.push_back(at.address(slot, parked_cell));
    return;
  }
  if (granted && unwanted) undos_.push_back({record.handle, record.asked});
  record.state = granted && !unwanted ? park_record::stage::granted : park_record::stage::done;
  if (record.is_sequel) answer.extra |= from_sequel;
  wire_store(&at.wire->parks[slot].answer, encode(record.number, pack(answer)));
  at.warm.parks |= u64{1} << slot;
  note_use(at, 0);
}

/// Gives back what was granted to callers that had stopped waiting.
void slot_server::run_undos() {
  while (!undos_.empty()) {
    const undo next = undos_.back();
    undos_.pop_back();
    handler_.undo(next.handle, next.asked);
  }
}

void slot_server::run_sequels() {
  while (!sequels_.empty()) {
    const auto [at, slot, cell] = locate(sequels_.back());
    sequels_.pop_back();
    if (at == nullptr || at->parks[slot].state != park_record::stage::before_sequel) continue;
    park_record& record = at->parks[slot];
    const sequel next = std::exchange(record.then, {});
    record.handle = next.handle;
    record.asked = {next.code, false, record.asked.from, {0, record.asked.with.value}};
    record.is_sequel = true;
    ask_parked(*at, slot);
  }
}

}  // namespace usher::detail
