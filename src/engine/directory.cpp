#include "engine/directory.hpp"

namespace usher::detail {
namespace {

u64 pinned_bytes_of(const directory_entry& object) {
  return object.kind->pinned_bytes == nullptr ? 0 : object.kind->pinned_bytes(object.spec);
}

}  // namespace

directory::directory(region& shared, std::optional<u32> parent, const roster& participants,
                     discard_pile& discards)
    : region_{shared},
      parent_{parent},
      participants_{participants},
      discards_{discards},
      heap_{heap_offset, shared.host.bytes - heap_offset},
      entries_(max_objects) {}

directory_entry* directory::find_by_key(u64 key) const {
  const auto found = named_.find(key);
  return found == named_.end() ? nullptr : found->second;
}

/// Counts through all entries before it returns to one, and then the generation has moved on.
u32 directory::next_handle() {
  if (all_.size() == max_objects - 1) {
    throw error{errc::out_of_memory, "an arbiter has room for 32,767 objects"};
  }
  do {
    last_handle_ = (last_handle_ + 1) % (1U << handle_bits);
  } while (directory_index(last_handle_) == 0 || entries_[directory_index(last_handle_)]);
  return last_handle_;
}

directory_entry& directory::add(const std::string& name, const object_spec& spec, bool spans) {
  auto object = std::make_unique<directory_entry>();
  object->handle = next_handle();
  object->name = name;
  object->key = hash_text(name.c_str());
  object->spec = spec;
  object->kind = &kind_of(spec);
  object->spans = spans;
  const std::optional<u32> parent = spans ? parent_ : std::nullopt;
  object->ready = !parent;

  const u64 pinned = pinned_bytes_of(*object);
  if (pinned != 0) {
    const std::optional<u64> offset = heap_.allocate(pinned);
    if (!offset) {
      throw error{errc::out_of_memory, "it needs " + std::to_string(pinned) +
                                           " pinned bytes, and " +
                                           std::to_string(heap_.largest_gap()) +
                                           " are free; raise arbiter_options::pinned_bytes"};
    }
    object->pinned_offset = *offset;
    object->bytes_to_zero = object->kind->starts_zeroed ? pinned : 0;
  }
  try {
    const kind_descriptor::factory make =
        parent ? object->kind->make_proxy : object->kind->make_service;
    object->logic = make({spec, region_.base() + object->pinned_offset, parent,
                          region_.host.machine, &participants_, spans});
  } catch (const std::bad_alloc&) {
    if (pinned != 0) heap_.release(object->pinned_offset, pinned);
    throw error{errc::out_of_memory, "the arbiter's process has no memory for it"};
  }

  directory_entry& added = *(entries_[directory_index(object->handle)] = std::move(object));
  all_[added.handle] = &added;
  if (!name.empty()) named_[added.key] = &added;
  store(&region_.header.directory[directory_index(added.handle)], added.handle);
  return added;
}

void directory::remove_if_unused(directory_entry& object) {
  const bool lasts = region_.host.shared != 0 && !object.name.empty() && object.rejection.empty();
  if (lasts || object.opened_by.any()) return;
  const u32 index = directory_index(object.handle);
  store(&region_.header.directory[index], 0);
  if (const u64 pinned = pinned_bytes_of(object); pinned != 0)
    heap_.release(object.pinned_offset, pinned);
  if (!object.name.empty()) named_.erase(object.key);
  all_.erase(object.handle);
  discards_.add(std::move(entries_[index]));
}

}  // namespace usher::detail
