// Single calls on one object of each kind, from which tests put short scripts together.
#pragma once

#include <stdexcept>

#include "support/portable.hpp"

namespace test {

enum class act : u8 {
  // On "value".
  add,
  add_for_ever,
  wait_for_change,
  wait_briefly,
  wait_patiently,
  // On "cells".
  add_to_cell,
  add_to_cell_for_ever,
  cell_past_end,
  // On "lock".
  lock,
  unlock,
  try_lock,
  lock_briefly,
  lock_patiently,
  guard_and_fail,
  guard_as_block,
  // On "locks".
  lock_seventh,
  lock_seventh_briefly,
  unlock_seventh,
  lock_past_end,
  // On "permits".
  acquire,
  try_acquire,
  acquire_briefly,
  acquire_patiently,
  release,
  release_too_many,
  // On "meeting".
  arrive,
  arrive_as_team,
  arrive_with_sum,
  arrive_with_max,
  // On "range".
  visit_range,
  visit_range_and_fail,
  // On "queue".
  drain,
  push,
  try_push,
  push_to_past_end,
  done_without_task,
  // On "words".
  await_cue,
  fail,
  // A real fault: a trap on a GPU, an exception on a CPU.
  crash,
};

/// What a task of "queue" does.
enum class chore : u32 { nothing, await_cue, fail, flood, push_negative_count };

inline constexpr u64 brief_milliseconds = 100;
inline constexpr u64 array_size = 8;

/// Waits for the host to raise `cue` to `number`, for at most a minute.
USHER_HOST_DEVICE inline errc await_cue(const u64& cue, u64 number) {
  for (int naps = 0; naps < 300'000; ++naps) {
    if (peek(cue) >= number) return errc::ok;
    pause_for(200'000);
  }
  return errc::timed_out;
}

/// Fails the participant with `out_of_range` on "words", which leaves a CUDA context usable.
template <class Objects>
USHER_HOST_DEVICE void fail(const Objects& on) {
  on.words[on.words.size()] = 0;
}

template <class Objects>
USHER_HOST_DEVICE errc drain_chores(const Objects& on) {
  return on.queue.drain([&](chore task, const usher::worker<chore>& worker) {
    if (task == chore::await_cue) await_cue(on.words[0], 1);
    if (task == chore::fail) fail(on);
    if (task == chore::flood || task == chore::push_negative_count) {
      worker.push_n(task == chore::flood ? 1000 : -1, [](int /*index*/) { return chore::flood; });
    }
  });
}

/// `Objects` holds a participant's refs, or for a host thread the owners. `cues` counts the cues
/// that the script has waited for.
template <class Objects>
USHER_HOST_DEVICE errc perform(const Objects& on, act what, const usher::team& team, u64& cues) {
  const auto briefly = usher::duration::milliseconds(brief_milliseconds);
  const auto patiently = usher::duration::milliseconds(60'000);
  switch (what) {
    case act::add:
    case act::add_for_ever:
      do {
        on.value.fetch_add(1);
      } while (what == act::add_for_ever);
      break;
    case act::wait_for_change:
      on.value.wait(0);
      break;
    case act::wait_briefly:
    case act::wait_patiently:
      return on.value.wait_for(0, what == act::wait_briefly ? briefly : patiently).code();
    case act::add_to_cell:
    case act::add_to_cell_for_ever:
    case act::cell_past_end:
      do {
        on.cells[what == act::cell_past_end ? array_size : 0].add(1);
      } while (what == act::add_to_cell_for_ever);
      break;
    case act::lock:
      on.lock.lock();
      break;
    case act::unlock:
      on.lock.unlock();
      break;
    case act::try_lock:
      return on.lock.try_lock().code();
    case act::lock_briefly:
    case act::lock_patiently:
      return on.lock.try_lock_for(what == act::lock_briefly ? briefly : patiently).code();
    case act::guard_and_fail: {
      const usher::lock_guard guard{on.lock};
      fail(on);
      break;
    }
    case act::guard_as_block: {
      const usher::block_lock_guard guard{on.lock};
      break;
    }
    case act::lock_seventh:
    case act::lock_past_end:
      on.locks[what == act::lock_seventh ? 7 : array_size].lock();
      break;
    case act::lock_seventh_briefly:
      return on.locks[7].try_lock_for(briefly).code();
    case act::unlock_seventh:
      on.locks[7].unlock();
      break;
    case act::acquire:
      on.permits.acquire();
      break;
    case act::try_acquire:
      return on.permits.try_acquire().code();
    case act::acquire_briefly:
    case act::acquire_patiently:
      return on.permits.try_acquire_for(what == act::acquire_briefly ? briefly : patiently).code();
    case act::release:
    case act::release_too_many:
      on.permits.release(what == act::release ? 1 : u64{1} << 32);
      break;
    case act::arrive:
      on.meeting.arrive_and_wait();
      break;
    case act::arrive_as_team:
      on.meeting.arrive_and_wait(team);
      break;
    case act::arrive_with_sum:
    case act::arrive_with_max:
      on.meeting.arrive_and_reduce(
          1, what == act::arrive_with_sum ? usher::reduction::sum : usher::reduction::max);
      break;
    case act::visit_range:
    case act::visit_range_and_fail:
      on.range.for_each_chunk([&](u64 /*begin*/, u64 /*end*/) {
        if (what == act::visit_range_and_fail) fail(on);
      });
      break;
    case act::drain:
      return drain_chores(on);
    case act::push:
      on.feed.push(chore::nothing);
      break;
    case act::try_push:
      return on.feed.try_push(chore::nothing).code();
    case act::push_to_past_end:
      on.feed.push_to(64, chore::nothing);
      break;
    case act::done_without_task:
      on.queue.join().done();
      break;
    case act::await_cue:
      return await_cue(on.words[0], ++cues);
    case act::fail:
      fail(on);
      break;
    case act::crash:
#if defined(__CUDA_ARCH__)
      __trap();
      break;
#else
      throw std::runtime_error{"the script crashed"};
#endif
  }
  return errc::ok;
}

/// Runs a script on one thread of a team, or on all. The first thread reports each outcome.
struct actor {
  usher::atomic_ref<u64> value;
  usher::atomic_array_ref<u64> cells;
  usher::mutex_ref lock;
  usher::mutex_array_ref locks;
  usher::counting_semaphore_ref permits;
  usher::barrier_ref meeting;
  usher::work_range_ref range;
  usher::work_queue_ref<chore> queue;
  usher::producer_ref<chore> feed;
  usher::buffer_ref<u64> words;  // the cue, then a word for each step of each script
  u64 first_step = 0;
  u64 steps = 0;
  bool whole_team = false;

  /// Marks a step's word once its outcome has been added above its act.
  static constexpr u64 ended = u64{1} << 16;

  USHER_HOST_DEVICE void operator()(const usher::team& team) const {
    if (!whole_team && team.rank() != 0) return;
    u64 cues = 0;
    for (u64 step = first_step; step < first_step + steps; ++step) {
      const u64 what = peek(words[step]) & 0xff;
      const errc outcome = perform(*this, static_cast<act>(what), team, cues);
      if (team.rank() == 0) poke(words[step], ended | static_cast<u64>(outcome) << 8 | what);
    }
  }
};

}  // namespace test
