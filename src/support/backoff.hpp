// How a polling host thread rests: it spins, then yields, then sleeps.
#pragma once

#include <algorithm>
#include <chrono>

#include <usher/detail/platform.hpp>

#include "support/os_threads.hpp"

namespace usher::detail {

inline u64 nanoseconds_in(std::chrono::nanoseconds length) {
  return static_cast<u64>(length.count());
}

class backoff {
 public:
  /// It yields for `yield_alone` longer, as long as no other thread has wanted its core.
  backoff(std::chrono::nanoseconds spin, std::chrono::nanoseconds yield,
          std::chrono::nanoseconds longest_sleep, std::chrono::nanoseconds yield_alone = {})
      : spin_{nanoseconds_in(spin)},
        yield_{nanoseconds_in(yield)},
        yield_alone_{nanoseconds_in(yield_alone)},
        longest_sleep_{nanoseconds_in(longest_sleep)} {}

  /// There was something to do.
  void reset(u64 time) {
    idle_since_ = time;
    is_alone_ = true;
  }

  /// Until then it yields where it would sleep, unless its core is crowded.
  void stay_awake_until(u64 time) { awake_until_ = time; }

  /// Whether the core is shared with threads that soon give it back. They are likely to be the very
  /// ones that this thread waits for, so it does not spin.
  [[nodiscard]] bool takes_turns() const { return takes_turns_; }

  /// Rests a moment. Returns whether it gave up the core.
  bool rest(u64 time) {
    const u64 idle = time - std::min(time, idle_since_);
    if (idle < spin_ && !takes_turns_) return false;
    const bool is_long_idle = idle >= spin_ + yield_ + (is_alone_ ? yield_alone_ : 0);
    if ((!is_long_idle || time < awake_until_) && time >= crowded_until_) {
      const bool gave_way = os::yield();
      // The first answer may tell of a switch from long ago.
      if (gave_way && idle >= spin_ + yield_) is_alone_ = false;
      // Beside a thread that never yields, a yield costs a whole time slice, but a sleeper is let
      // back in at once.
      if (const u64 after = now(); after - time > slow_yield) crowded_until_ = after + crowded_for;
      takes_turns_ = gave_way && time >= crowded_until_;
    } else {
      // In proportion, so that the delay is small beside the lull that it ends.
      os::sleep_for(std::chrono::nanoseconds{std::min(idle / 64 + 1, longest_sleep_)});
    }
    return true;
  }

 private:
  static constexpr u64 slow_yield = 1'000'000;
  static constexpr u64 crowded_for = 10'000'000;

  u64 spin_;
  u64 yield_;
  u64 yield_alone_;
  u64 longest_sleep_;
  u64 idle_since_ = now();
  u64 crowded_until_ = 0;
  u64 awake_until_ = 0;
  bool takes_turns_ = false;
  bool is_alone_ = true;
};

/// For a thread that waits for something slow, and should notice its end promptly. A sleep overruns
/// by 50 µs or more, which a kernel of a few milliseconds would feel.
inline backoff patient_backoff(std::chrono::nanoseconds spin = {}) {
  using namespace std::chrono_literals;
  return {spin, 200us, 1ms, 10ms};
}

}  // namespace usher::detail
