// The arbiter's objects, by handle and by name, and the pinned memory that they take.
#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "services/kind.hpp"
#include "support/arena.hpp"
#include "support/discard_pile.hpp"
#include "transport/region.hpp"

namespace usher::detail {

struct directory_entry {
  u32 handle = 0;
  std::string name;  // empty if it has none
  u64 key = 0;       // the hash of the name, by which letters address it
  object_spec spec;
  const kind_descriptor* kind = nullptr;
  bool spans = false;
  std::unique_ptr<service> logic;
  u64 pinned_offset = 0;
  std::bitset<max_processes> opened_by;
  std::bitset<max_participants> members;  // those with a ref, if the kind `tracks_members`

  // The first process to open the object zeroes its memory, while others wait.
  u64 bytes_to_zero = 0;
  std::optional<u32> zeroing_process;

  // An object that spans machines is ready once the parent machine has opened it too, or refused.
  bool ready = true;
  std::string rejection;
  std::vector<u32> awaiting_machines;

  [[nodiscard]] std::string shown() const { return display_name(name, spec, handle); }
};

class directory {
 public:
  directory(region& shared, std::optional<u32> parent, const roster& participants,
            discard_pile& discards);

  [[nodiscard]] directory_entry* find(u32 handle) const {
    directory_entry* found = entries_[directory_index(handle)].get();
    return found != nullptr && found->handle == handle ? found : nullptr;
  }

  [[nodiscard]] directory_entry* find_by_key(u64 key) const;

  /// Adds an object with a valid spec, and builds its service. Throws `out_of_memory`.
  directory_entry& add(const std::string& name, const object_spec& spec, bool spans);

  /// Removes an object that no process has open, unless it is to last as long as the arbiter.
  void remove_if_unused(directory_entry& object);

  [[nodiscard]] const std::map<u32, directory_entry*>& all() const { return all_; }

 private:
  u32 next_handle();

  region& region_;
  std::optional<u32> parent_;
  const roster& participants_;
  discard_pile& discards_;
  arena heap_;
  std::vector<std::unique_ptr<directory_entry>> entries_;
  std::map<u32, directory_entry*> all_;
  std::unordered_map<u64, directory_entry*> named_;
  // The last generation, so that the first pass over the entries crosses the wrap point.
  u32 last_handle_ = (1U << handle_bits) - max_objects;
};

}  // namespace usher::detail
