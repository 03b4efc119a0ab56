// A byte for each element of a tally of integer sums, which takes the small adds.
//
// An atomic that misses the cache is several times as slow as one that hits it. The bytes fit a
// cache that the elements do not, and an element is touched only when its byte overflows. Its value
// is the element plus its byte.
//
// An add to a byte needs the atomic's result, and a card returns results at three quarters of the
// rate at which it adds. So the first elements, as many as the cache has room for, use no bytes.
//
// Four bytes share a word, and an atomic add knows no boundaries between them: an overflow carries
// into the next byte. The adder sees all of that in the word's old value, and corrects the elements
// to match. Those corrections are adds too, so their order does not matter.
#pragma once

#include <usher/detail/platform.hpp>

namespace usher::detail {

/// Larger amounts would overflow a byte too often, and go straight to their element.
inline constexpr u32 most_for_a_byte = 15;

/// The bytes of a word belong to elements that are this far apart. Neighbours, which tend to be
/// busy together, then share no word, and as few cache lines as their elements do.
inline constexpr u32 byte_distance = 1 << 14;

/// So many elements share `byte_distance` words. A share with bytes has a whole number of them.
inline constexpr u32 byte_block = 4 * byte_distance;

USHER_INLINE constexpr u32 word_of_byte(u32 index) {
  return index / byte_block * byte_distance + index % byte_distance;
}

USHER_INLINE constexpr u32 shift_of_byte(u32 index) { return index / byte_distance % 4 * 8; }

template <class Element>
USHER_INLINE void add_to_byte(Element* elements, u32* bytes, u32 index, u32 amount) {
  u32 shift = shift_of_byte(index);
  const u32 old = fetch_add(bytes + word_of_byte(index), amount << shift);
  USHER_NO_UNROLL
  while ((old >> shift & 0xff) + amount > 0xff) {
    add(elements + index, Element{0x100});
    if (shift == 24) return;
    // The next byte has gained a one that is not its own, and may have overflowed in turn.
    index += byte_distance;
    shift += 8;
    amount = 1;
    add(elements + index, ~Element{0});
  }
}

}  // namespace usher::detail
