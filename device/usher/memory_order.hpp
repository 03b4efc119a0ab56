// Memory orders, with the meaning that they have in the standard library.
#pragma once

#include <usher/detail/config.hpp>

#if !defined(__CUDACC_RTC__)
#include <atomic>
#endif

namespace usher {

#if defined(__CUDACC_RTC__)
/// Stands in for `std::memory_order`, which NVRTC lacks.
enum class memory_order : int { relaxed, consume, acquire, release, acq_rel, seq_cst };
#else
/// The standard type, so `std::memory_order_relaxed` works as well.
using memory_order = std::memory_order;
#endif

namespace detail {

// The arbiter puts all calls in one order, so `seq_cst` needs no more fences than `acq_rel`.
USHER_INLINE constexpr bool releases(memory_order order) { return order >= memory_order::release; }

USHER_INLINE constexpr bool acquires(memory_order order) {
  return order != memory_order::relaxed && order != memory_order::release;
}

}  // namespace detail
}  // namespace usher
