// The exception that host calls throw.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include <usher/status.hpp>

namespace usher {

/// The enumerator's name, such as "owner_died".
[[nodiscard]] std::string_view to_string(errc code);

/// A call, or launched work, could not complete. `what()` names the object, participant and cause.
class error : public std::runtime_error {
 public:
  /// `detail` adds to the standard text for `code`. Any of the strings may be empty.
  error(errc code, std::string_view detail, std::string object = {}, std::string participant = {});

  /// The cause.
  [[nodiscard]] errc code() const noexcept { return code_; }

  /// What is known beyond the cause, such as an abort's reason. It may be empty.
  [[nodiscard]] const std::string& detail() const noexcept { return detail_; }

  /// The name of the object concerned, or an empty string.
  [[nodiscard]] const std::string& object() const noexcept { return object_; }

  /// The name of the participant concerned, or an empty string.
  [[nodiscard]] const std::string& participant() const noexcept { return participant_; }

 private:
  errc code_;
  std::string detail_;
  std::string object_;
  std::string participant_;
};

}  // namespace usher
