// A job in which neighbouring lanes take different branches, objects and amounts.
#pragma once

#include "gpu/jobs.hpp"

namespace gpu_test {

/// A range that one `fetch_add` claimed. Unused claims have no length.
struct claim {
  u32 counter;
  u32 length;
  u64 first;
};

/// What a thread does, as a function of its index, so that the host can tell the totals.
struct plan {
  static constexpr u32 atomics = 3;
  static constexpr u32 counters = 7;  // the rest are elements of an array
  static constexpr u32 locks = 5;
  static constexpr u32 most_claims = 3;

  USHER_HOST_DEVICE explicit plan(u64 index) : bits{(index + 1) * 0x9e37'79b9'7f4a'7c15} {
    bits = (bits ^ bits >> 29) * 0xbf58'476d'1ce4'e5b9;
    bits ^= bits >> 32;
  }

  [[nodiscard]] USHER_HOST_DEVICE u32 pick(u32 field, u32 choices) const {
    return static_cast<u32>(bits >> (6 * field) & 63) % choices;
  }

  [[nodiscard]] USHER_HOST_DEVICE u32 claims() const { return pick(0, most_claims + 1); }
  [[nodiscard]] USHER_HOST_DEVICE u32 counter(u32 n) const { return pick(1 + n, counters); }
  [[nodiscard]] USHER_HOST_DEVICE u32 length(u32 n) const { return 1 + pick(4 + n, 64); }
  [[nodiscard]] USHER_HOST_DEVICE u32 branch() const { return pick(7, 4); }
  [[nodiscard]] USHER_HOST_DEVICE u32 lock() const { return pick(8, locks); }
  /// From -4 to 4, zero included.
  [[nodiscard]] USHER_HOST_DEVICE std::int32_t change() const {
    return static_cast<std::int32_t>(pick(9, 9)) - 4;
  }

  u64 bits;
};

struct divergent_job {
  usher::atomic_ref<u64> first_counter;
  usher::atomic_ref<u64> second_counter;
  usher::atomic_ref<u64> third_counter;
  usher::atomic_array_ref<u64> elements;
  usher::buffer_ref<claim> claims;
  usher::atomic_ref<std::int32_t> balance;
  usher::atomic_array_ref<u64> posted;
  usher::mutex_array_ref locks;
  usher::buffer_ref<u64> sections;
  usher::work_range_ref range;
  usher::buffer_ref<u32> visits;

  USHER_HOST_DEVICE void operator()(u64 index) const {
    const plan mine{index};
    if (mine.claims() == 0) return;
    for (u32 n = 0; n < mine.claims(); ++n) {
      claims[index * plan::most_claims + n] = {mine.counter(n), mine.length(n),
                                               take(mine.counter(n), mine.length(n))};
    }
    if (mine.branch() == 0) {
      balance.fetch_add(mine.change(), usher::memory_order::relaxed);
    } else if (mine.branch() == 1) {
      posted[mine.lock()].add(mine.length(0));
    } else if (mine.branch() == 2) {
      const usher::lock_guard guard{locks[mine.lock()]};
      ++sections[mine.lock()];
      balance.fetch_sub(mine.change());
    } else {
      range.for_each([this](u64 i) { ++visits[i]; });
    }
  }

  // The three atomics share one call, so that the lanes that reach it together hold other objects.
  [[nodiscard]] USHER_HOST_DEVICE u64 take(u32 counter, u32 length) const {
    if (counter >= plan::atomics) return elements[counter - plan::atomics].fetch_add(length);
    usher::atomic_ref<u64> chosen = first_counter;
    if (counter == 1) chosen = second_counter;
    if (counter == 2) chosen = third_counter;
    return chosen.fetch_add(length);
  }
};

/// The kernels of divergent.cu, as one of its two builds has them.
struct divergent_kernels {
  const char* build;
  const void* divergent;
  const void* tree;
  const void* tally;
};

divergent_kernels optimized_kernels();
divergent_kernels debug_kernels();

}  // namespace gpu_test
