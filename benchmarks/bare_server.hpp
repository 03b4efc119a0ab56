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

enum class echo_form : std::uint8_t {
  one_lane,
  cached,    // a whole warp's replies go through the host's cache
  streamed,  // or past it, on x86-64, which is faster on some hosts
};

inline constexpr std::uint64_t echo_patience = 5'000'000'000;

/// Answers `trips` requests in each slot, or gives up after `echo_patience`. The number of slots is
/// a power of two.
void serve_echoes(std::span<echo_slot> slots, echo_form form, std::uint64_t trips);

}  // namespace bench
