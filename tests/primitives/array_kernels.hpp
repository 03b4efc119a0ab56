// Kernels for the tests of tallies, and of the reduction of whole arrays.
#pragma once

#include "support/portable.hpp"

namespace test {

/// Small whole numbers, of either sign where the type has one, so that any sum is exact.
template <class T>
USHER_HOST_DEVICE T small_number(u64 dice) {
  return static_cast<T>(static_cast<int>(dice % 31) - (std::is_signed_v<T> ? 20 : 0));
}

/// Index `i` goes to the element that its dice choose, among the first `span`.
template <class T>
struct accumulate_at_random {
  usher::tally_ref<T> tally;
  u64 span;
  u64 seed;

  USHER_HOST_DEVICE void operator()(std::size_t i) const {
    tally.accumulate(mix(seed, i) % span, small_number<T>(mix(i, seed)));
  }
};

/// The same for twelve elements that are `step` apart, up to the last.
template <class T>
struct accumulate_near_end {
  usher::tally_ref<T> tally;
  u64 step;
  u64 seed;

  [[nodiscard]] USHER_HOST_DEVICE u64 index_of(u64 i) const {
    return tally.size() - 1 - mix(seed, i) % 12 * step;
  }
  [[nodiscard]] USHER_HOST_DEVICE T value_of(u64 i) const { return small_number<T>(mix(i, seed)); }
  USHER_HOST_DEVICE void operator()(std::size_t i) const {
    tally.accumulate(index_of(i), value_of(i));
  }
};

template <class T>
struct accumulate_index {
  usher::tally_ref<T> tally;

  USHER_HOST_DEVICE void operator()(std::size_t i) const {
    tally.accumulate(i, static_cast<T>(i % 17 + 1));
  }
};

/// Each thread writes elements that others will send, and checks ones that others have received.
template <class T>
struct reduce_arrays {
  usher::exchange_ref<T> rows;
  usher::local_buffer_ref<T> values;
  usher::local_buffer_ref<T> copy;
  usher::reduction how;

  /// Floats of such different sizes that the order of a sum shows in its bits.
  USHER_HOST_DEVICE static T value_of(u64 party, u64 i) {
    if constexpr (std::is_integral_v<T>) return static_cast<T>(mix(party, i));
    return small_number<T>(mix(party, i)) / static_cast<T>(mix(i, party) % 100'000 + 3);
  }

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    const u64 last = values.size() - 1;
    for (u64 i = all.rank(); i < values.size(); i += all.size())
      values[last - i] = value_of(rows.party(), last - i);
    rows.reduce(all, values, how);
    for (u64 i = all.rank(); i < values.size(); i += all.size()) copy[last - i] = values[last - i];
  }
};

}  // namespace test
