// The local copies behind `load_cached`.
#pragma once

#include <usher/detail/health.hpp>

namespace usher::detail {

/// Three words hold the value's halves and the index, each under the version of the refresh that
/// wrote it. Equal versions mean one refresh, so a reader needs no fence.
struct alignas(32) cache_entry {
  line halves;
  line rest;  // the index; and the time at which the entry is due for a refresh
};

inline constexpr u64 cache_lifetime = 50'000;
/// An older copy is a miss. So after a pause, or a failure, every reader goes to the arbiter.
inline constexpr u64 oldest_cached = 1'000'000;
inline constexpr u32 array_cache_entries = 256;

/// Never zero, and different for each renewal, since those are a lifetime apart.
USHER_INLINE u64 version_at(u64 time) { return (time >> 12 | u64{1} << 31) & low_bits(32); }

/// Returns the local copy. One caller at a time renews a copy that is due, by calling `fetch`.
template <class Fetch>
USHER_INLINE u64 read_cached(cache_entry& entry, u32 index, Fetch fetch) {
  const line halves = load(&entry.halves);
  const line rest = load(&entry.rest);
  const u64 version = rest.first >> 32;
  const u64 time = now();
  const u64 present = version_at(time);
  const bool young = version != 0 && ((present - version) & low_bits(31)) < oldest_cached >> 12;
  const bool hit = young && halves.first >> 32 == version && halves.second >> 32 == version &&
                   static_cast<u32>(rest.first) == index;
  const bool renews = time >= rest.second && compare_swap(&entry.rest.second, rest.second,
                                                          on_gpu ? time + cache_lifetime : never);
  if (hit && !renews) return halves.second << 32 | static_cast<u32>(halves.first);

  const u64 value = fetch();
  if (renews) {
    // On a crowded CPU a trip can outlast the lifetime, and then every read would make one. So
    // there the lifetime starts after the trip, and grows with it.
    const u64 done = on_gpu ? time : now();
    const u64 stamp = version_at(done) << 32;
    store(&entry.halves, line{stamp | static_cast<u32>(value), stamp | value >> 32});
    store(&entry.rest.first, stamp | index);
    if (!on_gpu)
      store(&entry.rest.second,
            done + larger(cache_lifetime, smaller(8 * (done - time), oldest_cached / 8 * 7)));
  }
  return value;
}

}  // namespace usher::detail
