// What processes ask of the arbiter itself. Nothing in a request is trusted.
#include <algorithm>
#include <cstring>

#include "engine/hub.hpp"

namespace usher::detail {
namespace {

void append_list(byte_vector& to, const std::vector<std::string>& texts) {
  append(to, texts.size());
  for (const std::string& text : texts) append_text(to, text);
}

std::vector<std::string> read_list(byte_reader& from) {
  std::vector<std::string> texts;
  for (auto left = from.read<std::size_t>(); left != 0; --left) texts.push_back(from.read_text());
  return texts;
}

byte_vector write_snapshot(const snapshot& state) {
  byte_vector bytes;
  for (const object_state& object : state.objects) {
    append_text(bytes, object.name);
    append_text(bytes, object.kind);
    append_list(bytes, object.holders);
    append_list(bytes, object.waiters);
    append(bytes, object.depth);
  }
  return bytes;
}

void fill(control_box& box, std::span<const std::byte> bytes) {
  std::ranges::copy(bytes.first(std::min(bytes.size(), box.bytes.size())), box.bytes.begin());
}

}  // namespace

snapshot read_snapshot(std::span<const std::byte> bytes) {
  snapshot state;
  for (byte_reader from{bytes}; !from.at_end();) {
    state.objects.push_back(
        {from.read_text(), from.read_text(), read_list(from), read_list(from), from.read<u64>()});
  }
  return state;
}

reply hub::control(u32 seat_number) {
  control_box& box = region_.boxes.at(seat_number);
  const control_request asked = box.request;
  try {
    return obey(seat_number, asked, box);
  } catch (const error& refusal) {
    const std::string_view text = refusal.detail();
    fill(box, std::as_bytes(std::span{text}));
    return {refusal.code(), static_cast<u32>(text.size())};
  }
}

reply hub::obey(u32 seat_number, const control_request& asked, control_box& box) {
  const auto opened = [&]() -> entry& {
    entry* object = objects_.find(asked.handle);
    if (object == nullptr || object->opens.at(seat_number) == 0) throw error{errc::stale_ref, ""};
    return *object;
  };
  const auto enrol = [&](entry& object, u32 channel_index) {
    step(object, [&](service& logic) { logic.enrol(slots_.caller(channel_index), out_); });
    // The object has missed the news, and would wait for this participant for ever.
    if (failed_[channel_index]) part(slots_.caller(channel_index), true);
  };
  switch (asked.what) {
    case order::open: {
      entry& object = open(asked.name.str(), asked.spec, asked.per_machine != 0);
      ++object.opens.at(seat_number);
      fill(box, std::as_bytes(std::span{&object.pinned_offset, 1}));
      return {errc::ok, object.ready ? 0U : 1U, object.handle};
    }
    case order::close:
      close(opened(), seat_number);
      return {};
    case order::enrol:
      enrol(opened(), own_channel(seat_number, asked.participant));
      return {};
    case order::attach:
      return {errc::ok, 0, attach(seat_number, asked)};
    case order::report: {
      const u32 channel_index = own_channel(seat_number, asked.participant);
      if (asked.number == 0) {
        dismiss(channel_index, {errc::aborted, no_object, 0}, false);
      } else {
        fail(channel_index, unpack_failure(asked.number));
      }
      return {};
    }
    case order::audit: {
      const caller_id who = slots_.caller(own_channel(seat_number, asked.participant));
      for (const auto& [handle, lock] : objects_.locks()) {
        if (lock->logic->is_held_by(who))
          return {errc::ok, 0, u64{lock->logic->grants_to(who)} << 32 | handle};
      }
      return {};
    }
    case order::inspect:
      if (asked.length > box.bytes.size()) return {errc::protocol_error};
      return {opened().logic->inspect(asked.number, std::span{box.bytes}.first(asked.length))};
    case order::snapshot:
      return copy_snapshot(seat_number, asked.number, box);
  }
  return {errc::protocol_error};
}

entry& hub::open(const std::string& name, const object_spec& spec, bool per_machine) {
  const auto [object, created] = objects_.open(name, spec, per_machine);
  if (created && !object->ready) ask_parent_to_open(*object);
  return *object;
}

void hub::close(entry& object, u32 seat_number) {
  --object.opens.at(seat_number);
  objects_.remove_if_unused(object);
}

u32 hub::attach(u32 seat_number, const control_request& asked) {
  for (u32 tried = 0; tried < max_participants; ++tried) {
    const u32 index = next_participant_++ % max_participants;
    if (tenants_.at(index)) continue;
    const u64 workers = std::min<u64>(asked.number, 1 << 20);
    tenants_.at(index) = tenancy{seat_number, workers};
    region_.host.names.at(index).assign(asked.name.str());
    add(&region_.host.workers, workers);
    fetch_or(&region_.host.attached, u64{1} << index);
    slots_.connect(index);
    return index;
  }
  throw error{errc::invalid_argument, "an arbiter serves at most 64 participants"};
}

u32 hub::own_channel(u32 seat_number, u32 channel_index) const {
  if (channel_index == host_channel(seat_number)) return channel_index;
  if (channel_index < max_participants) {
    const std::optional<tenancy>& tenant = tenants_.at(channel_index);
    if (tenant && tenant->seat == seat_number) return channel_index;
  }
  throw error{errc::protocol_error, "the participant is not this process's"};
}

reply hub::copy_snapshot(u32 seat_number, u64 from, control_box& box) {
  byte_vector& kept = snapshots_.at(seat_number);
  if (from == 0) kept = write_snapshot(take_snapshot());
  if (from > kept.size()) return {errc::protocol_error};
  fill(box, std::span{kept}.subspan(from));
  return {errc::ok, 0, kept.size()};
}

}  // namespace usher::detail
