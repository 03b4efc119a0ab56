// The host's side of the bare echo.
#pragma once

#include <cstdint>
#include <span>

#include <usher/detail/config.hpp>

namespace bench {

/// Both words of a lane's line carry the number of the trip, above a payload.
struct alignas(128) echo_slot {
  usher::detail::line requests[32];
  usher::detail::line replies[32];
  char gap[128];  // or all the slots' requests would fall into half of a cache's sets
};

inline constexpr std::uint64_t echo_patience = 5'000'000'000;

/// Answers `trips` requests of one lane or of 32 in each slot, or gives up after `echo_patience`.
/// The number of slots is a power of two.
void serve_echoes(std::span<echo_slot> slots, bool whole_warps, std::uint64_t trips);

}  // namespace bench
