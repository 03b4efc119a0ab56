// The check of usher itself.
#pragma once

#include <cstdint>
#include <string>

#include "doctor/driver.hpp"

namespace usher::doctor {

struct usher_result {
  place where = host;
  double round_trip_us = 0;
  std::uint64_t issued = 0;  ///< Adds by the participant and by a CPU thread that races it.
  std::uint64_t counted = 0;
  std::string error;

  [[nodiscard]] bool passed() const { return error.empty() && issued > 0 && counted == issued; }
};

/// Checks a participant on a GPU, or for `host`, a CPU participant. Throws what usher throws.
usher_result check_usher(place where);

}  // namespace usher::doctor
