// Golomb rulers: no two pairs of marks are the same distance apart.
#pragma once

#include <cstdint>

#include <usher/device.cuh>

namespace golomb {

inline constexpr unsigned most_marks = 14;

/// Rulers are shorter than this, so that a set of distances fits in 128 bits.
inline constexpr unsigned length_limit = 128;

/// A ruler's first marks, from 0 upward.
struct alignas(16) ruler {
  std::uint8_t marks[most_marks];
  std::uint8_t count;

  [[nodiscard]] USHER_HOST_DEVICE unsigned length() const { return marks[count - 1]; }

  /// The first `index` marks, and then one at `position`.
  [[nodiscard]] USHER_HOST_DEVICE ruler with_mark(unsigned index, unsigned position) const {
    ruler made = *this;
    made.marks[index] = static_cast<std::uint8_t>(position);
    made.count = static_cast<std::uint8_t>(index + 1);
    return made;
  }
};

/// Of a ruler and its mirror image, either of which may be found first, the one whose first gap is
/// the smaller.
inline ruler in_usual_direction(const ruler& found) {
  ruler mirrored = found;
  for (unsigned i = 0; i < found.count; ++i) {
    mirrored.marks[i] =
        static_cast<std::uint8_t>(found.length() - found.marks[found.count - 1 - i]);
  }
  return mirrored.marks[1] < found.marks[1] ? mirrored : found;
}

/// Follows a ruler mark by mark, to tell where the next one may go.
class distances {
 public:
  USHER_HOST_DEVICE void add_mark(unsigned position) {
    const unsigned gap = position - last_;
    behind_ = (behind_ | 1) << gap;
    used_ |= behind_;
    blocked_ = blocked_ >> gap | used_;
    last_ = position;
  }

  /// The first position after `position` at which a mark repeats no distance.
  [[nodiscard]] USHER_HOST_DEVICE unsigned next_free(unsigned position) const {
    for (__uint128_t rest = blocked_ >> (position - last_) >> 1; (rest & 1) != 0; rest >>= 1) {
      ++position;
    }
    return position + 1;
  }

 private:
  __uint128_t behind_ = 0;   // from the last mark back to each of the others
  __uint128_t used_ = 0;     // between any two marks
  __uint128_t blocked_ = 0;  // from the last mark to the places that would repeat one
  unsigned last_ = 0;
};

/// What is sought, and what the searches for fewer marks have found.
struct problem {
  unsigned marks = 1;
  std::uint8_t shortest[most_marks + 1] = {};  // by number of marks

  /// No ruler worth finding, with mark `index` at `position`, is shorter than this.
  [[nodiscard]] USHER_HOST_DEVICE unsigned least_length(unsigned index, unsigned position) const {
    const unsigned whole = position + shortest[marks - index];
    // Of a ruler and its mirror image, one has its middle mark in its first half.
    const unsigned middle = (marks - 1) / 2;
    const unsigned halves = index <= middle ? 2 * (position + shortest[middle - index + 1]) : 0;
    return whole > halves ? whole : halves;
  }
};

/// For checks only: whether this is a Golomb ruler, and as short as the best that is published.
inline bool is_optimal(const ruler& found, unsigned marks) {
  constexpr unsigned published[] = {0, 0, 1, 3, 6, 11, 17, 25, 34, 44, 55, 72, 85, 106, 127};
  if (found.count != marks || found.length() != published[marks]) return false;
  bool seen[256] = {};
  for (unsigned right = 1; right < marks; ++right) {
    for (unsigned left = 0; left < right; ++left) {
      const int distance = found.marks[right] - found.marks[left];
      if (distance <= 0 || seen[distance]) return false;
      seen[distance] = true;
    }
  }
  return true;
}

}  // namespace golomb
