// What each atomic operation means, stated apart from the library's own arithmetic.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <type_traits>

#include "primitives/atomic_kernels.hpp"

namespace test {

template <class T>
using bits_of = std::conditional_t<sizeof(T) == 4, u32, u64>;

template <class T>
bits_of<T> bits(T value) {
  return std::bit_cast<bits_of<T>>(value);
}

template <class T>
inline constexpr u64 operation_count =
    static_cast<u64>(std::is_integral_v<T> ? operation::bit_xor : operation::max) + 1;

/// The value that a call leaves, if it finds `old`.
template <class T>
T value_after(const call<T>& c, T old) {
  if (c.what == operation::store || c.what == operation::exchange) return c.operand;
  if (c.what == operation::compare_exchange) return bits(old) == bits(c.expected) ? c.operand : old;
  if constexpr (std::is_integral_v<T>) {
    if (c.what == operation::add) return static_cast<T>(bits(old) + bits(c.operand));
    if (c.what == operation::sub) return static_cast<T>(bits(old) - bits(c.operand));
    if (c.what == operation::bit_and) return old & c.operand;
    if (c.what == operation::bit_or) return old | c.operand;
    if (c.what == operation::bit_xor) return old ^ c.operand;
  } else {
    if (c.what == operation::add) return old + c.operand;
    if (c.what == operation::sub) return old - c.operand;
    if (c.what != operation::load && (std::isnan(old) || std::isnan(c.operand))) {
      return std::isnan(old) ? c.operand : old;
    }
  }
  if (c.what == operation::min) return std::min(old, c.operand);
  if (c.what == operation::max) return std::max(old, c.operand);
  return old;
}

/// Whether a compare-exchange's verdict agrees with the value that it found.
template <class T>
bool verdict_is_right(const call<T>& c) {
  return c.what != operation::compare_exchange || c.swapped == (bits(c.result) == bits(c.expected));
}

}  // namespace test
