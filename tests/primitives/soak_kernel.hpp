// One round of usher-soak: every thread uses every primitive, as its dice say.
#pragma once

#include "support/portable.hpp"

namespace soak {

using test::mix;
using test::u32;
using test::u64;

inline constexpr u64 bin_count = 64;
inline constexpr u64 lock_count = 16;
inline constexpr u64 permit_count = 3;

enum class deed {
  take_ticket,
  raise_peak,
  add_to_bin,
  swap,
  lock,
  lock_in_time,
  lock_one,
  acquire
};

/// What a thread does in one step. The host works out the totals from the same dice.
struct step {
  USHER_HOST_DEVICE step(u64 seed, u64 thread, u64 number) : dice{mix(mix(seed, thread), number)} {}

  /// The deeds that exclude one another are rare, since they run one at a time.
  [[nodiscard]] USHER_HOST_DEVICE deed what() const {
    return static_cast<deed>(dice % 4 + (dice / 4 % 32 == 0 ? 4 : 0));
  }
  [[nodiscard]] USHER_HOST_DEVICE u64 bin() const { return (dice >> 8) % bin_count; }
  [[nodiscard]] USHER_HOST_DEVICE u64 lock() const { return (dice >> 8) % lock_count; }

  u64 dice;
};

/// The elements of `totals`.
enum total : u64 { ticket_sum, swapped_out, range_sum, task_sum, violations, total_count };

struct plan {
  u64 seed;
  u64 threads;  // of all participants, and the host's one
  u64 steps;
  u64 tasks;
};

/// The refs of one participant. The host's `objects` has the owners under the same names.
struct refs {
  usher::atomic_ref<u64> tickets;
  usher::atomic_ref<u64> peak;
  usher::atomic_ref<u64> inside;
  usher::atomic_array_ref<u64> bins;
  usher::atomic_array_ref<u64> swaps;
  usher::atomic_array_ref<u64> totals;
  usher::mutex_ref lock;
  usher::mutex_array_ref locks;
  usher::buffer_ref<u64> guarded;  // a word for each of `locks`, and then one for `lock`
  usher::counting_semaphore_ref permits;
  usher::barrier_ref meeting;
  usher::work_range_ref range;
  usher::work_queue_ref<u64> queue;
};

template <class Objects>
USHER_HOST_DEVICE void take_step(const Objects& on, step now) {
  switch (now.what()) {
    case deed::take_ticket:
      on.totals[ticket_sum].add(mix(on.tickets.fetch_add(1)));
      break;
    case deed::raise_peak:
      if (on.peak.load_cached() < now.dice) on.peak.fetch_max(now.dice);
      break;
    case deed::add_to_bin:
      on.bins[now.bin()].add(now.dice);
      break;
    case deed::swap:
      on.totals[swapped_out].add(on.swaps[now.bin()].exchange(now.dice));
      break;
    case deed::lock:
    case deed::lock_one: {
      const bool of_many = now.what() == deed::lock_one;
      const auto guard =
          of_many ? usher::lock_guard{on.locks[now.lock()]} : usher::lock_guard{on.lock};
      on.guarded[of_many ? now.lock() : lock_count] += now.dice;
      break;
    }
    case deed::lock_in_time:
      for (usher::status got = usher::errc::busy; !got && !got.failed();) {
        got = on.lock.try_lock_for(usher::duration::microseconds(200));
        if (!got) continue;
        on.guarded[lock_count] += now.dice;
        on.lock.unlock();
      }
      break;
    case deed::acquire:
      on.permits.acquire();
      if (on.inside.fetch_add(1) >= permit_count) on.totals[violations].add(1);
      on.inside.fetch_sub(1);
      on.permits.release();
      break;
  }
}

template <class Objects>
USHER_HOST_DEVICE void take_part(const Objects& on, const plan& round, const usher::team& team,
                                 u64 me) {
  for (u64 number = 0; number < round.steps; ++number) {
    const step now{round.seed, me, number};
    test::pause_sometimes(now.dice, 64);
    take_step(on, now);
  }
  const u64 numbers = on.meeting.arrive_and_reduce(team, me + 1, usher::reduction::sum);
  if (numbers != round.threads * (round.threads + 1) / 2) on.totals[violations].add(1);

  u64 sum = 0;
  on.range.for_each([&](u64 index) { sum += mix(index); });
  on.totals[range_sum].add(sum);
  on.meeting.arrive_and_wait(team);

  sum = 0;
  on.queue.drain([&](u64 id, const usher::worker<u64>& worker) {
    test::pause_sometimes(id + round.seed, 1024);
    sum += mix(id);
    for (u64 child = 3 * id + 1; child <= 3 * id + 3 && child < round.tasks; ++child) {
      worker.push(child);
    }
  });
  on.totals[task_sum].add(sum);
}

struct kernel {
  refs on;
  plan round;
  u64 first;

  USHER_HOST_DEVICE void operator()(const usher::team& team) const {
    take_part(on, round, team, first + team.rank());
  }
};

}  // namespace soak
