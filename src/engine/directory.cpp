#include "engine/directory.hpp"

#include <algorithm>

#include "services/services.hpp"

namespace usher::detail {

std::string display_name(std::string_view name, object_kind kind, u32 handle) {
  if (!name.empty()) return std::string{name};
  return std::string{to_string(kind)} + "#" + std::to_string(place_of(handle));
}

directory::directory(region& shared, std::optional<u32> parent)
    : region_{shared},
      parent_{parent},
      heap_{heap_offset, shared.header.bytes - heap_offset},
      places_(max_objects),
      // The last generation, so that the first pass over the places crosses the wrap point.
      last_handle_{(1U << handle_bits) - max_objects} {}

entry* directory::find_by_key(u64 hash_of_name) const {
  const auto found = named_.find(hash_of_name);
  return found == named_.end() ? nullptr : found->second;
}

/// Counts through all places before it returns to one, and then the generation has moved on.
u32 directory::next_handle() {
  if (all_.size() == max_objects - 1) {
    throw error{errc::out_of_memory, "an arbiter has room for 32,767 objects"};
  }
  do {
    last_handle_ = (last_handle_ + 1) % (1U << handle_bits);
  } while (place_of(last_handle_) == 0 || places_[place_of(last_handle_)]);
  return last_handle_;
}

std::pair<entry*, bool> directory::open(const std::string& name, const object_spec& spec,
                                        bool per_machine) {
  if (const std::string fault = find_fault(spec); !fault.empty()) {
    throw error{errc::invalid_argument, fault};
  }
  const bool spans = !name.empty() && !per_machine && region_.host.machines > 1;
  if (spans && spec.kind == object_kind::buffer) {
    throw error{errc::unsupported,
                "a buffer cannot span machines; name it with object_name::per_machine"};
  }
  entry* existing = name.empty() ? nullptr : find_by_key(hash_text(name));
  if (existing == nullptr) return {&create(name, spec, spans), true};

  std::string difference = find_difference(existing->spec, spec);
  if (existing->spans != spans) difference = "only one side names it per machine";
  if (existing->name != name) difference = "its name has the same hash as " + existing->name;
  if (difference.empty()) difference = existing->refusal;
  if (!difference.empty()) throw error{errc::mismatch, difference};
  return {existing, false};
}

entry& directory::create(const std::string& name, const object_spec& spec, bool spans) {
  auto object = std::make_unique<entry>();
  object->handle = next_handle();
  object->name = name;
  object->spec = spec;
  object->spans = spans;
  object->ready = !spans || !parent_;

  const u64 pinned = pinned_bytes_for(spec);
  if (pinned != 0) {
    const std::optional<u64> offset = heap_.allocate(pinned);
    if (!offset) {
      throw error{errc::out_of_memory, "it needs " + std::to_string(pinned) +
                                           " pinned bytes, and " +
                                           std::to_string(heap_.largest_gap()) +
                                           " are free; raise arbiter_options::pinned_bytes"};
    }
    object->pinned_offset = *offset;
  }
  try {
    object->logic =
        make_service({spec, region_.base() + object->pinned_offset, spans ? parent_ : std::nullopt,
                      region_.host.machine, &region_.host.attached});
  } catch (const std::bad_alloc&) {
    if (pinned != 0) heap_.release(object->pinned_offset, pinned);
    throw error{errc::out_of_memory, "the arbiter's process has no memory for it"};
  }

  entry& added = *(places_[place_of(object->handle)] = std::move(object));
  all_[added.handle] = &added;
  if (spec.kind == object_kind::mutex || spec.kind == object_kind::mutex_array) {
    locks_[added.handle] = &added;
  }
  if (!name.empty()) named_[hash_text(name)] = &added;
  store(&region_.header.directory[place_of(added.handle)], added.handle);
  return added;
}

void directory::remove_if_unused(entry& object) {
  const bool lasts = region_.host.shared != 0 && !object.name.empty() && object.refusal.empty();
  if (lasts || std::ranges::any_of(object.opens, [](u32 count) { return count != 0; })) return;
  const u32 handle = object.handle;
  store(&region_.header.directory[place_of(handle)], 0);
  if (const u64 pinned = pinned_bytes_for(object.spec); pinned != 0) {
    heap_.release(object.pinned_offset, pinned);
  }
  if (!object.name.empty()) named_.erase(hash_text(object.name));
  all_.erase(handle);
  locks_.erase(handle);
  places_[place_of(handle)].reset();
}

}  // namespace usher::detail
