// Kernels in which a crowd adds to a small array.
#pragma once

#include "support/portable.hpp"

namespace test {

/// Which threads add to which element, in each of their turns.
struct crowd_plan {
  static constexpr u64 turns = 4;

  u64 seed;
  u64 elements;
  bool diverges;

  /// Warps are whole, or have any number of their lanes left.
  [[nodiscard]] USHER_HOST_DEVICE bool takes_part(u64 call) const {
    return !diverges || mix(seed, call) % 32 <= mix(call / turns / 32, call % turns) % 40;
  }
  [[nodiscard]] USHER_HOST_DEVICE u64 element_of(u64 call) const {
    return mix(call, seed) % elements;
  }
};

/// Notes the old value of each `fetch_add`. With no room for those, it calls `add`.
template <class T>
struct add_as_crowd {
  usher::atomic_array_ref<T> bins;
  usher::local_buffer_ref<T> olds;
  crowd_plan plan;
  T amount;
  usher::memory_order order;

  USHER_HOST_DEVICE void operator()(std::size_t i) const {
    for (u64 call = i * crowd_plan::turns; call < (i + 1) * crowd_plan::turns; ++call) {
      if (!plan.takes_part(call)) continue;
      const usher::atomic_element_ref<T> bin = bins[plan.element_of(call)];
      if (olds.size() == 0) {
        bin.add(amount);
      } else {
        olds[call] = bin.fetch_add(amount, order);
      }
    }
  }
};

/// Each thread writes its word and counts itself. The last of each element's reads all of theirs.
struct last_one_reads {
  usher::atomic_array_ref<u64> counts;
  usher::buffer_ref<u64> words;
  usher::buffer_ref<u64> sums;
  u64 first;

  USHER_HOST_DEVICE void operator()(std::size_t i) const {
    const u64 me = first + i;
    const u64 element = me % counts.size();
    const u64 members = words.size() / counts.size();
    words[me] = mix(me);
    if (counts[element].fetch_add(1, usher::memory_order::acq_rel) != members - 1) return;
    u64 sum = 0;
    for (u64 other = element; other < words.size(); other += counts.size()) sum += words[other];
    sums[element] = sum;
  }
};

/// Each thread counts its adds that have returned. The first makes none: it awaits the host's order
/// in `signal[0]`, and notes in `signal[1]` who is in the strips.
struct add_until_failure {
  static constexpr u64 go_out_of_range = 1;
  static constexpr u64 go_to_meeting = 2;

  usher::atomic_array_ref<u64> bins;
  usher::buffer_ref<u64> returned;
  usher::buffer_ref<u64> signal;
  usher::barrier_ref meeting;
  const usher::detail::local_state* self;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    if (all.rank() == 0) {
      while (peek(signal[0]) == 0) pause_for(50'000);
      poke(signal[1], usher::detail::load(&self->strip_users));
      if (peek(signal[0]) == go_to_meeting) meeting.arrive_and_wait();
      bins[bins.size()].add(1);
    }
    for (u64 count = 1;; ++count) {
      bins[mix(all.rank(), count) % bins.size()].add(1);
      usher::detail::wire_store(&returned[all.rank()], count);
    }
  }
};

/// Reports who has used a participant's strips last, and until when they rest.
struct inspect_strips {
  const usher::detail::local_state* self;
  usher::buffer_ref<u64> seen;

  USHER_HOST_DEVICE void operator()(std::size_t /*i*/) const {
    seen[0] = usher::detail::load(&self->strip_users);
    seen[1] = usher::detail::load(&self->strips_rest_until);
  }
};

}  // namespace test
