// Decides whether a history of calls on one value is linearizable.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace test {

/// A call that found one value and left another, at some moment from `started` to `ended`.
struct event {
  std::uint64_t started;
  std::uint64_t ended;
  std::optional<std::uint64_t> found;  // nothing for a store
  std::uint64_t left;
};

/// Each thread's events, in the order in which it made them.
using history = std::vector<std::vector<event>>;

/// Whether some order of all events keeps each thread's order, puts an event before those that
/// started after it ended, and has each find what the one before it left. Throws if the search
/// grows too large to finish.
bool is_linearizable(const history& threads, std::uint64_t initial);

}  // namespace test
