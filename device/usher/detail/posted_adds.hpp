// Adds to an array, which travel as posts. Two small ones share a post, since the arbiter's cost is
// mostly in fetching it.
#pragma once

#include <usher/detail/arithmetic.hpp>
#include <usher/detail/call.hpp>
#include <usher/detail/post.hpp>

namespace usher::detail {

/// In a post's index, this says that its value is an `add_pair`. An array of more than 2^30
/// elements needs the bit for its indices, so its adds are never paired.
inline constexpr u32 pair_flag = 1U << 30;

template <class T>
USHER_INLINE constexpr bool pairs_adds(u64 array_size) {
  return stl::is_integral_v<T> && array_size <= pair_flag;
}

/// Two amounts of either sign, and the element of the second. The post's index has the first's.
struct add_pair {
  stl::int16_t first_amount;
  stl::int16_t second_amount;
  u32 second_index;
};

/// Calls `visit(index, amount)` for the two adds of an `add_pair`.
template <class Visit>
USHER_INLINE void for_both_adds(u64 first_index, u64 pair, Visit visit) {
  const auto both = bit_cast<add_pair>(pair);
  visit(first_index, static_cast<u64>(i64{both.first_amount}));
  visit(u64{both.second_index}, static_cast<u64>(i64{both.second_amount}));
}

/// The same for each add in a post to an array that `pairs_adds`.
template <class Visit>
USHER_INLINE void for_each_add(message sent, Visit visit) {
  if ((sent.meta & pair_flag) == 0) {
    visit(sent.meta, sent.value);
  } else {
    for_both_adds(sent.meta ^ pair_flag, sent.value, visit);
  }
}

/// Posts an add to an array. Lanes that add to the same element sum their operands first.
template <class T, class Lanes>
USHER_INLINE errc post_add(Lanes present, port to, u32 index, u64 operand, bool may_pair) {
  const Lanes group = sharing_object(present, to);
  const Lanes element = group.match(index);
  u64 value =
      inclusive_scan(element, operand, [](u64 a, u64 b) { return apply<T>(atomic_op::add, a, b); });
  bool posts = leads(element);
  if constexpr (stl::is_integral_v<T>) {
    // Of the lanes with a small sum, every second one takes along that of the one before it.
    // A zero stays alone, so that a relay can tell that it changes nothing.
    const bool is_small =
        posts && may_pair && value != 0 && ((value + 0x8000) & all_bits<T>) >> 16 == 0;
    const u32 with_small = group.ballot(is_small);
    const u32 before = with_small & members_before(group);
    const bool carries = is_small && count_bits(before) % 2 != 0;
    const u64 other = group.shuffle(u64{index} << 32 | static_cast<u32>(value),
                                    carries ? highest_bit(before) : group.lane());
    if (carries) {
      index |= pair_flag;
      value =
          bit_cast<u64>(add_pair{static_cast<stl::int16_t>(value), static_cast<stl::int16_t>(other),
                                 static_cast<u32>(other >> 32)});
    } else if (is_small && group.lane() != highest_bit(with_small)) {
      posts = false;
    }
  }
  const Lanes posting = group.match(posts ? 1 : 0);
  const errc cause = posts ? post(posting, to, index, value) : errc::ok;
  const u32 poster = highest_bit(group.ballot(posts));
  return static_cast<errc>(group.shuffle(static_cast<u32>(cause), poster));
}

}  // namespace usher::detail
