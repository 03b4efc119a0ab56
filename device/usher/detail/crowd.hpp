// When the adds to an array go through strips.
//
// A lap of the strips costs the same however few lanes have joined, so it pays only for a crowd. A
// participant counts the lanes that are inside an add, either way, and each group decides by that
// count as it comes. Both ways are linearizable, so they may mix.
#pragma once

#include <usher/detail/post.hpp>
#include <usher/detail/strips.hpp>

namespace usher::detail {

/// A smaller group would be so slow a delegate that it held up all the slots.
inline constexpr u32 least_crowd_group = 8;
/// Few cards hold a crowd for a larger array, so its calls are spared the count.
inline constexpr u32 most_crowded_elements = 1U << 18;
/// When the arbiter declines a strip it will mostly decline the next, so they are left alone for so
/// many nanoseconds.
inline constexpr u64 strip_rest = 10'000'000;

/// The fewest lanes for which strips were faster on an H200: as many as the arbiter would serve one
/// by one, in the time of a lap.
USHER_INLINE constexpr u32 least_crowd(u32 array_size) { return 8192 + array_size / 8 * 5; }

/// A kernel that is too small for a crowd is spared the count.
USHER_INLINE bool may_be_crowded(u32 array_size) {
  return array_size <= most_crowded_elements &&
         (!on_gpu || u64{block::count()} * block::size() > least_crowd(array_size));
}

/// Names what a crowd does. It is never zero.
USHER_INLINE u32 crowd_key(const port& to, add_form form) {
  return to.handle << 2 | static_cast<u32>(form);
}

/// Keys that share a count may take strips with no crowd of their own, which is slow but right.
USHER_INLINE u32* crowd_count(const port& to, u32 key) {
  return &to.self->crowds[key % crowd_counts];
}

/// The strips serve one key at a time. Returns false, having changed nothing, if another has them.
USHER_INLINE bool enter_strips(local_state& self, u32 key) {
  if (const u64 seen = load(&self.strip_users); seen >> 32 != key) {
    if (static_cast<u32>(seen) != 0) return false;
    compare_swap(&self.strip_users, seen, u64{key} << 32);
  }
  if (fetch_add(&self.strip_users, u64{1}) >> 32 == key) return true;
  add(&self.strip_users, ~u64{0});
  return false;
}

enum class crowd_part : u8 { none, counted, in_strips };

/// Counts the group, if its lanes can share strips. If the crowd is large enough, they join those.
template <bool Posted, class Lanes>
USHER_OUTLINE crowd_part join_crowd(strip_call<Lanes>& c) {
  local_state& self = *c.to.self;
  const u32 key = crowd_key(c.to, c.own.form);
  const u32 least = least_crowd(c.own.array_size);
  if (alike(alike(c.group, reinterpret_cast<u64>(&self)), key).mask != c.group.mask ||
      c.own.array_size > self.strip_count * strip_elements || least > self.resident_threads)
    return crowd_part::none;
  u32 crowd = from_leader(c.group,
                          leads(c.group) ? fetch_add(crowd_count(c.to, key), size_of(c.group)) : 0);
  if (Posted && crowd >= least) {
    // Lanes that add to the same element share a post, which is hard to beat where many do.
    const u32 posts = count_bits(c.group.ballot(leads(c.group.match(c.own.index))));
    crowd = posts < least_crowd_group ? 0 : crowd * posts / size_of(c.group);
  }
  // An `add` does not overtake earlier posts.
  const bool enters = crowd >= least && leads(c.group) && now() >= load(&self.strips_rest_until) &&
                      (!Posted || flush_posts(c.to) == errc::ok) && enter_strips(self, key);
  if (!any_of(c.group, enters)) return crowd_part::counted;
  join_strip(c);
  return crowd_part::in_strips;
}

/// Once no lane of the group waits in the strips. Returns those that had the same outcome as this.
template <class Lanes>
USHER_OUTLINE Lanes leave_strips(const strip_call<Lanes>& c) {
  const bool was_declined = any_of(c.group, c.outcome == errc::busy);
  if (leads(c.group)) {
    if (was_declined) store(&c.to.self->strips_rest_until, now() + strip_rest);
    add(&c.to.self->strip_users, ~u64{0});
  }
  return was_declined ? c.group.match(c.outcome == errc::busy ? 1 : 0) : c.group;
}

template <class Lanes>
USHER_INLINE void leave_crowd(const strip_call<Lanes>& c) {
  if (leads(c.group)) add(crowd_count(c.to, crowd_key(c.to, c.own.form)), 0 - size_of(c.group));
}

/// Adds to an element for each lane that is `present`, and returns the old value. The lanes that
/// do not get it through strips call `without_strips` with their group.
template <class T, class Lanes, class Add>
USHER_INLINE reply add_to_element(Lanes present, const port& to, element_add own,
                                  Add without_strips) {
  if constexpr (stl::is_integral_v<T>) {
    own.amount = amount_of<T>(own.amount);
    const bool fits =
        own.amount + most_strip_amount <= 2 * most_strip_amount && may_be_crowded(own.array_size);
    strip_call<Lanes> c;
    crowd_part part = crowd_part::none;
    keep_in_memory(part);
    if (size_of(present) >= least_crowd_group && all_of(present, fits)) {
      c.group = present;
      c.to = to;
      c.own = own;
      part = own.form == add_form::posted ? join_crowd<true>(c) : join_crowd<false>(c);
    }
    reply answer{errc::busy};
    if (part == crowd_part::in_strips) {
      while (await_strips(c)) send_strip(c);
      present = leave_strips(c);
      answer = {c.outcome, 0, c.old & all_bits<T>};
    }
    if (answer.code == errc::busy) answer = without_strips(present);
    if (part != crowd_part::none) leave_crowd(c);
    return answer;
  } else {
    return without_strips(present);
  }
}

}  // namespace usher::detail
