// How objects are named.
#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace usher {

/// The optional name of an object, of at most 63 bytes. Errors, snapshots and traces show it.
///
/// Processes that construct an object with one name share it, and the first gives the initial
/// value. Within a process, a second live object with that name is refused with `name_in_use`. On
/// an arbiter that processes share, a named object lasts as long as the arbiter, and under MPI it
/// spans machines. An unnamed object is private.
class object_name {
 public:
  /// No name.
  object_name() = default;

  /// Converts from a string.
  object_name(std::string text) : text_{std::move(text)} {}
  object_name(std::string_view text) : text_{text} {}
  object_name(const char* text) : text_{text == nullptr ? "" : text} {}

  /// Names an object that each machine of an MPI run has for itself.
  [[nodiscard]] static object_name per_machine(std::string text) {
    object_name name{std::move(text)};
    name.per_machine_ = true;
    return name;
  }

  /// The name, or an empty string.
  [[nodiscard]] const std::string& text() const { return text_; }

  /// Whether it came from `per_machine`.
  [[nodiscard]] bool is_per_machine() const { return per_machine_; }

 private:
  std::string text_;
  bool per_machine_ = false;
};

}  // namespace usher
