// Settings of an arbiter.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace usher {

/// Settings of an arbiter. A process that joins one uses only `local_bytes` and `join_limit`.
struct arbiter_options {
  /// Pinned memory for buffers and queues. It is reserved once, so that creating an object never
  /// calls CUDA. The slots take 16 MiB more.
  std::size_t pinned_bytes = std::size_t{40} << 20;

  /// Memory that each participant reserves for its objects' state, on its own device.
  std::size_t local_bytes = std::size_t{56} << 20;

  /// How long an idle arbiter spins before it starts to yield its core, unless others need that.
  std::chrono::microseconds spin_time{30};

  /// How long it then yields before it starts to sleep.
  std::chrono::microseconds yield_time{10'000};

  /// Its longest sleep, which is the most that the first request after a lull waits.
  std::chrono::microseconds longest_sleep{5'000};

  /// Waiters take the arbiter for dead when its heartbeat has not changed for this long.
  std::chrono::milliseconds heartbeat_limit{1'500};

  /// If nothing changes for this long while a caller waits, a lock is held, or workers idle in an
  /// open queue, the arbiter prints a snapshot to stderr and aborts with `errc::stalled`. Zero
  /// means no limit.
  std::chrono::milliseconds stall_limit{0};

  /// A GPU team's blocks that reach a barrier wait this long for its other blocks, and then fail
  /// with `errc::not_resident`.
  std::chrono::milliseconds team_limit{10'000};

  /// How long `arbiter::join` waits for the arbiter to appear.
  std::chrono::milliseconds join_limit{30'000};

  /// Keeps the arbiter's thread on the cores nearest to its GPUs, among those that the process may
  /// use, and puts the pinned memory near the GPUs that are attached first.
  bool pin_near_gpus = false;

  /// Where to write a Chrome/Perfetto timeline. If empty, the variable `USHER_TRACE` decides.
  std::string trace_file{};
};

}  // namespace usher
