// Algorithms over a group of lanes. They take the group's type as a parameter, so that tests can
// run them on a simulated warp.
#pragma once

#include <usher/detail/platform.hpp>
#include <usher/detail/protocol.hpp>

namespace usher::detail {

/// A group that is only the calling thread, for work that one lane does alone.
struct solo {
  static constexpr u32 mask = 1;

  USHER_INLINE static u32 lane() { return 0; }
  USHER_INLINE static void sync() {}
  USHER_INLINE static u32 ballot(bool flag) { return flag ? 1 : 0; }

  template <class Word>
  USHER_INLINE static Word shuffle(Word value, u32 /*from*/) {
    return value;
  }
};

template <class Lanes>
USHER_INLINE u32 size_of(Lanes group) {
  return count_bits(group.mask);
}

template <class Lanes>
USHER_INLINE bool is_alone(Lanes group) {
  return (group.mask & (group.mask - 1)) == 0;
}

/// The members in lanes below this one.
template <class Lanes>
USHER_INLINE u32 members_before(Lanes group) {
  return group.mask & ((1U << group.lane()) - 1);
}

template <class Lanes>
USHER_INLINE u32 rank_in(Lanes group) {
  if constexpr (on_gpu && stl::is_same_v<Lanes, whole_warp>) return group.lane();
  return count_bits(members_before(group));
}

/// The leader is the last lane, which is where a scan leaves the total.
template <class Lanes>
USHER_INLINE bool leads(Lanes group) {
  return group.lane() == highest_bit(group.mask);
}

template <class Lanes, class Word>
USHER_INLINE Word from_leader(Lanes group, Word value) {
  return group.shuffle(value, highest_bit(group.mask));
}

template <class Lanes>
USHER_INLINE errc from_leader(Lanes group, errc code) {
  return static_cast<errc>(from_leader(group, static_cast<u32>(code)));
}

template <class Lanes>
USHER_INLINE reply from_leader(Lanes group, reply answer) {
  const u32 head = from_leader(group, answer.extra << 8 | static_cast<u32>(answer.code));
  return {static_cast<errc>(head), head >> 8, from_leader(group, answer.value)};
}

template <class Lanes>
USHER_INLINE bool all_of(Lanes group, bool flag) {
  return group.ballot(!flag) == 0;
}

template <class Lanes>
USHER_INLINE bool any_of(Lanes group, bool flag) {
  return group.ballot(flag) != 0;
}

/// Whether the group is all 32 lanes of a real warp, and so may use `whole_warp`'s cheaper steps.
template <class Lanes>
USHER_INLINE bool is_full_warp(Lanes group) {
  return on_gpu && count_bits(group.mask) == 32;
}

/// The members that have this lane's key. A match is slow, and a full warp seldom needs one.
template <class Lanes>
USHER_INLINE Lanes alike(Lanes group, u64 key) {
  const auto all = whole_warp::full();
  if (is_full_warp(group) && all_of(all, from_leader(all, key) == key)) return group;
  return group.match(key);
}

/// The lowest lane of a mask that has one.
USHER_INLINE u32 first_lane(u32 mask) { return highest_bit(mask & (0 - mask)); }

/// How many members come before the first whose flag is false.
template <class Lanes>
USHER_INLINE u32 count_leading(Lanes group, bool flag) {
  const u32 others = group.ballot(!flag);
  return count_bits(group.mask & ((others & (0 - others)) - 1));
}

/// Runs `work` on the leader and gives every member its result. Plain memory is ordered on both
/// sides: the leader sees what the members wrote, and they see what it wrote or acquired.
template <class Lanes, class Work>
USHER_INLINE auto by_leader(Lanes group, Work work) {
  decltype(work()) result{};
  group.sync();
  if (leads(group)) result = work();
  group.sync();
  return from_leader(group, result);
}

/// The member just before this one, or this one if it is the first.
template <class Lanes>
USHER_INLINE u32 previous_lane(Lanes group) {
  const u32 before = members_before(group);
  return before == 0 ? group.lane() : highest_bit(before);
}

/// Folds the values of the members up to and including this one. It jumps along a chain of
/// predecessors, so it works for any mask, and the order of folding depends on the mask alone.
template <class Lanes, class Word, class Fold>
USHER_INLINE Word inclusive_scan(Lanes group, Word value, Fold fold) {
  const u32 rank = rank_in(group);
  u32 source = previous_lane(group);
  for (u32 reach = 1; reach < size_of(group); reach *= 2) {
    const Word earlier = group.shuffle(value, source);
    source = group.shuffle(source, source);
    if (rank >= reach) value = fold(earlier, value);
  }
  return value;
}

}  // namespace usher::detail
