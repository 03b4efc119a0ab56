// Who holds and who waits, at one moment.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace usher {

/// One object, as the arbiter sees it. It knows participants, not their threads.
struct object_state {
  /// Its name, or its class and a number.
  std::string name;
  /// The class, such as "mutex".
  std::string kind;
  /// Participants that hold a lock, permits or tasks, or have arrived at a barrier. In a
  /// `mutex_array`, each has the lock's index after it, as in "gpu0[7]".
  std::vector<std::string> holders;
  /// Participants that wait, in the order in which they will be served.
  std::vector<std::string> waiters;
  /// Tasks in the arbiter's pool, free permits, or parties still to arrive.
  std::uint64_t depth = 0;
};

/// The result of `arbiter::snapshot`.
struct snapshot {
  /// Every live object.
  std::vector<object_state> objects;
};

/// A line for each object that has holders, waiters or a depth.
[[nodiscard]] std::string to_string(const snapshot& state);

}  // namespace usher
