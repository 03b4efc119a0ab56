// The arbiter's objects, by handle and by name.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/region.hpp"
#include "services/service.hpp"
#include "support/arena.hpp"

namespace usher::detail {

struct entry {
  u32 handle = 0;
  std::string name;  // empty if it has none
  object_spec spec;
  bool spans = false;
  std::unique_ptr<service> logic;
  u64 pinned_offset = 0;
  std::array<u32, max_processes> opens{};

  // An object that spans machines is ready once the machine above has opened it too.
  bool ready = true;
  std::string refusal;
  std::vector<ticket> awaiting_calls;
  std::vector<u32> awaiting_machines;

  [[nodiscard]] std::string shown() const { return display_name(name, spec.kind, handle); }
};

class directory {
 public:
  directory(region& shared, std::optional<u32> parent);

  [[nodiscard]] entry* find(u32 handle) const {
    entry* found = places_[place_of(handle)].get();
    return found != nullptr && found->handle == handle ? found : nullptr;
  }

  [[nodiscard]] entry* find_by_key(u64 hash_of_name) const;

  /// Finds the object with this name or creates one, and says which. Throws `usher::error`.
  std::pair<entry*, bool> open(const std::string& name, const object_spec& spec, bool per_machine);

  /// Removes an object that no process has open, unless it is to last as long as the arbiter.
  void remove_if_unused(entry& object);

  [[nodiscard]] const std::map<u32, entry*>& all() const { return all_; }
  [[nodiscard]] const std::map<u32, entry*>& locks() const { return locks_; }

 private:
  entry& create(const std::string& name, const object_spec& spec, bool spans);
  u32 next_handle();

  region& region_;
  std::optional<u32> parent_;
  arena heap_;
  std::vector<std::unique_ptr<entry>> places_;
  std::map<u32, entry*> all_;
  std::map<u32, entry*> locks_;
  std::unordered_map<u64, entry*> named_;
  u32 last_handle_;
};

}  // namespace usher::detail
