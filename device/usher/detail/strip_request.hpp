// Adds to 128 neighbouring elements of an array, in one warp slot. See strips.hpp.
//
// The head's value names the first element, and the cells need no indices. Each of their 64 words
// holds two amounts, and each word of the answer two old values: word `w` those of the elements
// `w` and `w + 64`. The arbiter applies all of the adds, or declines and applies none. It gives no
// reason, so the callers then ask in the ordinary way.
#pragma once

#include <usher/detail/protocol.hpp>

namespace usher::detail {

inline constexpr u32 strip_words = 2 * slot_cells;
inline constexpr u32 strip_elements = 2 * strip_words;

/// What the head of such a request has in place of its number of cells.
inline constexpr u32 strip_mark = 3 * slot_cells;

/// In the head's value, above the first index: the old values are needed, so they must fit.
inline constexpr u64 needs_old_values = u64{1} << 32;

/// A field is an amount or an old value, plus `strip_bias`. In an answer, zero means declined.
inline constexpr u32 strip_field_bits = 31;
inline constexpr u64 strip_bias = u64{1} << (strip_field_bits - 1);

/// Without its tag.
USHER_INLINE constexpr u64 strip_word(u64 low_field, u64 high_field) {
  return high_field << strip_field_bits | low_field;
}

USHER_INLINE constexpr u64 strip_field(u64 word, u32 half) {
  return word >> half * strip_field_bits & low_bits(strip_field_bits);
}

}  // namespace usher::detail
