// Letters between the arbiters of neighbouring machines. Those of one pair arrive in order.
#include <utility>

#include "engine/hub.hpp"

namespace usher::detail {

void hub::send(u32 machine, const letter::fixed_part& head, std::span<const std::byte> body) {
  byte_vector& bag = post_bag_[machine];
  append(bag, head);
  append_sized(bag, body);
}

void hub::receive(u32 machine, std::span<const std::byte> letters) {
  for (byte_reader from{letters}; !from.at_end();) {
    letter arrived{machine, from.read<letter::fixed_part>()};
    const std::span<const std::byte> body = from.read_sized();
    arrived.body.assign(body.begin(), body.end());
    read_letter(arrived);
  }
}

void hub::spread_abort() {
  if (std::exchange(abort_spread_, true)) return;
  byte_vector body;
  append_text(body, region_.abort_text());
  const letter::fixed_part head{.what = letter::kind::abort, .answered = {region_.abort_code()}};
  if (tree_.parent) send(*tree_.parent, head, body);
  for (const u32 child : tree_.children) send(child, head, body);
}

void hub::report_progress() {
  const u64 progress = out_.changes - out_.echoes;
  if (std::exchange(progress_reported_, progress) != progress && tree_.parent) {
    send(*tree_.parent, {.what = letter::kind::progress});
  }
}

/// The news that a caller has gone must not overtake its requests, here or further up: a dead lock
/// holder's store would land after the next holder had repaired the data.
void hub::hurry() {
  if (!tree_.parent) return;
  for (const auto& [handle, object] : objects_.all()) {
    step(*object, [&](service& logic) { logic.hurry(out_); });
  }
  send(*tree_.parent, {.what = letter::kind::hurry});
}

void hub::read_abort(const letter& arrived) {
  if (region_.abort_code() != errc::ok) return;  // every neighbour sends the news back
  std::string text = byte_reader{arrived.body}.read_text();
  // Only this machine knows for whom its stand-in holds or wants a lock.
  if (arrived.head.answered.code == errc::stalled) {
    const std::size_t room = region_.host.abort_text.characters.size() / 2;
    if (text.size() > room) text.replace(room, std::string::npos, "...\n");
    text +=
        "on machine " + std::to_string(region_.host.machine) + "\n" + to_string(take_snapshot());
  }
  region_.abort(arrived.head.answered.code, text);
}

void hub::read_letter(letter& arrived) {
  const letter::fixed_part& head = arrived.head;
  switch (head.what) {
    case letter::kind::abort:
      read_abort(arrived);
      break;
    case letter::kind::hurry:
      hurry();
      break;
    case letter::kind::progress:
      ++out_.changes;
      report_progress();
      break;
    case letter::kind::gone:
      part(head.asked.from, head.number != 0);
      break;
    case letter::kind::open:
      open_for_child(arrived);
      break;
    default:
      if (entry* object = objects_.find_by_key(head.object)) read_object_letter(*object, arrived);
  }
}

void hub::read_object_letter(entry& object, letter& arrived) {
  const letter::fixed_part& head = arrived.head;
  const request& asked = head.asked;
  const ticket from = make_remote_ticket(arrived.peer, head.number);
  switch (head.what) {
    case letter::kind::opened:
      note_opened(object, arrived);
      break;
    case letter::kind::enrol:
      step(object, [&](service& logic) { logic.enrol(asked.from, out_); });
      break;
    case letter::kind::request:
      if (const auto result = serve(object.handle, asked, from)) answer(object, from, *result);
      break;
    case letter::kind::withdraw:
      withdraw(object.handle, from);
      break;
    case letter::kind::post:
      // The sender has checked the index, so only a damaged slot can make this fail.
      post(object.handle, asked.from, asked.with.index, asked.with.value);
      break;
    default:
      step(object, [&](service& logic) { logic.receive(arrived, out_); });
  }
}

void hub::ask_parent_to_open(const entry& object) {
  if (!tree_.parent) return;
  byte_vector body;
  append_text(body, object.name);
  append(body, object.spec);
  send(*tree_.parent, {.what = letter::kind::open, .object = hash_text(object.name)}, body);
}

void hub::open_for_child(const letter& arrived) {
  byte_reader from{arrived.body};
  const std::string name = from.read_text();
  try {
    entry& object = open(name, from.read<object_spec>(), false);
    if (object.ready) {
      admit_child(object, arrived.peer);
    } else {
      object.awaiting_machines.push_back(arrived.peer);
    }
  } catch (const error& refusal) {
    byte_vector body;
    append_text(body,
                "on machine " + std::to_string(region_.host.machine) + ", " + refusal.detail());
    send(arrived.peer, {.what = letter::kind::opened, .object = arrived.head.object}, body);
  }
}

void hub::admit_child(entry& object, u32 machine) {
  if (object.refusal.empty()) step(object, [&](service& logic) { logic.welcome(machine, out_); });
  byte_vector body;
  append_text(body, object.refusal);
  send(machine, {.what = letter::kind::opened, .object = hash_text(object.name)}, body);
}

void hub::note_opened(entry& object, const letter& arrived) {
  object.ready = true;
  object.refusal = byte_reader{arrived.body}.read_text();
  for (const ticket call : std::exchange(object.awaiting_calls, {})) {
    answer(object, call, {object.refusal.empty() ? errc::ok : errc::mismatch});
  }
  for (const u32 child : std::exchange(object.awaiting_machines, {})) admit_child(object, child);
  objects_.remove_if_unused(object);
}

}  // namespace usher::detail
