#include "engine/control_server.hpp"

#include <algorithm>
#include <utility>

#include "engine/snapshots.hpp"

namespace usher::detail {

bool control_server::poll() {
  bool served = false;
  for (const u32 process : members_.processes()) {
    control_box& box = region_.boxes.at(process);
    const u64 number = load(&box.asked);  // pairs with the store in runtime::control
    if (number == load(&box.answered)) continue;
    const reply answer = serve(process);
    if (answer.code == errc::protocol_error) {
      failures_.fail(host_channel(process), {errc::protocol_error, no_object, 0});
    }
    box.answer = answer;
    store(&box.answered, number);  // pairs with the load in runtime::control
    served = true;
  }
  return served;
}

reply control_server::serve(u32 process) {
  slots_.catch_up();
  if (const u64 cause = slots_.refusal_of(host_channel(process)); cause != 0) {
    return reply{unpack_failure(cause).code};
  }
  const control_request asked = region_.boxes.at(process).request;
  try {
    return execute(process, asked);
  } catch (const error& rejection) {
    const std::string_view text = rejection.detail();
    put_bytes(process, std::as_bytes(std::span{text}));
    return reply{rejection.code(), static_cast<u32>(text.size())};
  }
}

reply control_server::execute(u32 process, const control_request& asked) {
  const auto participant = [&] { return own_channel(process, asked.participant); };
  switch (asked.what) {
    case command::open:
      return open(process, asked);
    case command::zeroed:
      opened(process, asked.handle).bytes_to_zero = 0;
      return reply{};
    case command::close: {
      slots_.sweep_rings();  // a post must not outlive its object
      directory_entry& object = opened(process, asked.handle);
      object.opened_by.reset(process);
      objects_.remove_if_unused(object);
      return reply{};
    }
    case command::add_member:
      failures_.add_member(opened(process, asked.handle), participant());
      return reply{};
    case command::attach:
      return reply{errc::ok, 0, members_.attach(process, asked.name.str(), asked.number)};
    case command::cancel_attach:
      if (participant() >= max_participants) break;
      members_.cancel_attach(asked.participant);
      return reply{};
    case command::detach:
      if (participant() >= max_participants) break;
      members_.detach(asked.participant);
      return reply{};
    case command::revive:
      if (participant() >= max_participants) break;
      members_.revive(asked.participant);
      return reply{};
    case command::processes:
      return reply{errc::ok, 0, members_.processes_served()};
    case command::report:
      if (asked.number == 0) {
        failures_.dismiss(participant(), false);
      } else {
        failures_.fail(participant(), unpack_failure(asked.number));
      }
      return reply{};
    case command::stopped:
      failures_.fail(participant(), unpack_failure(asked.number));
      failures_.announce_stopped(slots_.caller(asked.participant));
      return reply{};
    case command::find_hold:
      return reply{errc::ok, 0, find_hold(slots_.caller(participant()))};
    case command::sync:
      slots_.sweep_rings();
      [[fallthrough]];
    case command::catch_up:
      return reply{};
    case command::transfer:
    case command::collect:
      return transfer(process, asked);
    case command::snapshot:
      return copy_snapshot(process, asked.number);
  }
  return reply{errc::protocol_error};
}

/// The process counts as having the object open from the first attempt, which keeps the object, and
/// so the parent machine's reason for refusing it, until the process has heard.
reply control_server::open(u32 process, const control_request& asked) {
  directory_entry* object = nullptr;
  if (asked.handle != no_object) {
    object = &opened(process, asked.handle);
  } else {
    object = &factory_.open(asked.name.str(), asked.spec, asked.per_machine != 0);
    if (object->opened_by[process]) {
      throw error{errc::name_in_use, "this process already has an object with it"};
    }
    object->opened_by.set(process);
  }
  // If the process that was zeroing has died, this one starts again.
  const u32 zeroing = object->zeroing_process.value_or(process);
  const bool waits = !object->ready || (object->bytes_to_zero != 0 && zeroing != process &&
                                        object->opened_by[zeroing]);
  if (waits) return {errc::retry, 0, object->handle};
  if (!object->rejection.empty()) {
    const std::string reason = object->rejection;
    object->opened_by.reset(process);
    objects_.remove_if_unused(*object);
    throw error{errc::mismatch, reason};
  }
  if (object->kind->tracks_members) failures_.add_member(*object, host_channel(process));
  object->zeroing_process = process;
  const opened_object answer{object->pinned_offset, object->bytes_to_zero};
  put_bytes(process, std::as_bytes(std::span{&answer, 1}));
  return reply{errc::ok, 0, object->handle};
}

reply control_server::transfer(u32 process, const control_request& asked) {
  const std::span<std::byte> room = region_.boxes.at(process).bytes;
  if (asked.length > room.size()) return {errc::protocol_error};
  const std::span<std::byte> bytes = room.first(asked.length);
  const reply answer =
      asked.what == command::collect
          ? transfers_.collect(process, bytes)
          : transfers_.start(process, opened(process, asked.handle), asked.bulk, bytes);
  if (answer.code == errc::peer_failed)
    throw error{answer.code, "it was " + region_.name_of(answer.extra)};
  return answer;
}

directory_entry& control_server::opened(u32 process, u32 handle) const {
  directory_entry* object = objects_.find(handle);
  if (object == nullptr || !object->opened_by[process]) throw error{errc::stale_ref, ""};
  return *object;
}

u32 control_server::own_channel(u32 process, u32 channel_index) const {
  if (members_.owns(process, channel_index)) return channel_index;
  throw error{errc::protocol_error, "the participant is not this process's"};
}

u64 control_server::find_hold(caller_id who) const {
  const directory_entry* held = requests_.find_held_by(who);
  return held == nullptr ? no_object : u64{held->logic->grants_to(who)} << 32 | held->handle;
}

reply control_server::copy_snapshot(u32 process, u64 from) {
  byte_vector& kept = snapshots_.at(process);
  if (from == 0) kept = write_snapshot(take_snapshot(objects_, region_));
  if (from > kept.size()) return {errc::protocol_error};
  put_bytes(process, std::span{kept}.subspan(from));
  return {errc::ok, 0, kept.size()};
}

void control_server::put_bytes(u32 process, std::span<const std::byte> bytes) {
  const std::span<std::byte> room = region_.boxes.at(process).bytes;
  std::ranges::copy(bytes.first(std::min(bytes.size(), room.size())), room.begin());
}

}  // namespace usher::detail
