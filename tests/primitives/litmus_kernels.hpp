// Message passing: a token goes round the participants, and plain data goes with it.
#pragma once

#include "support/portable.hpp"

namespace test {

/// Words on different cache lines, rewritten in every turn, and a count of stale readings.
struct letter {
  usher::buffer_ref<u64> words;
  usher::atomic_ref<u64> stale;

  static constexpr u64 lines = 8;
  static constexpr u64 line_words = 16;

  /// Reads what the turn before this one wrote, newest word first, and writes this turn's.
  USHER_HOST_DEVICE void answer(u64 turn) const {
    u64* const data = words.data();
    u64 differences = 0;
    for (u64 line = lines; line-- != 0;) differences |= data[line * line_words] ^ turn;
    if (differences != 0) stale.fetch_add(1, usher::memory_order::relaxed);
    for (u64 line = 0; line < lines; ++line) data[line * line_words] = turn + 1;
  }
};

/// What carries the token.
enum class carrier : u8 {
  fetch_add,
  fetch_max,
  fetch_xor,
  store_and_wait,
  compare_exchange,
  array_element,
  mutex,
  semaphore,
  barrier,
  team_barrier,
};

/// One thread of each warp polls for the token, and each turn belongs to one of them at random. So
/// the writer's call nearly always joins a batch, or a cohort, that another block carries.
struct pass_token {
  letter message;
  usher::atomic_ref<u64> turn;
  usher::atomic_array_ref<u64> turns;
  usher::mutex_ref lock;
  usher::counting_semaphore_ref permit;
  usher::barrier_ref meeting;
  carrier by;
  u64 me;
  u64 participants;
  u64 last_turn;

  USHER_HOST_DEVICE void operator()(const usher::team& team) const {
    if (by != carrier::team_barrier && team.rank() % warp_width() != 0) return;
    for (u64 now = 0; now < last_turn;) {
      if (by >= carrier::barrier) {
        now = step_by_barrier(team, now);
      } else if (by >= carrier::mutex) {
        now = step_by_lock();
      } else {
        now = step_by_atomic(team, now);
      }
    }
  }

  [[nodiscard]] USHER_HOST_DEVICE bool is_mine(const usher::team& team, u64 now) const {
    // At random, so that every participant writes to every other.
    return now < last_turn && mix(now) % participants == me &&
           mix(now, 1) % (team.size() / warp_width()) * warp_width() == team.rank();
  }

  [[nodiscard]] USHER_HOST_DEVICE u64 step_by_barrier(const usher::team& team, u64 now) const {
    if (is_mine(team, now)) message.answer(now);
    if (by == carrier::barrier) {
      meeting.arrive_and_wait();
    } else {
      meeting.arrive_and_wait(team);
    }
    return now + 1;
  }

  [[nodiscard]] USHER_HOST_DEVICE u64 step_by_lock() const {
    if (by == carrier::mutex) {
      lock.lock();
    } else {
      permit.acquire();
    }
    // The number of the turn is plain data too. Whoever of its participant comes first takes it.
    u64& now = message.words[1];
    const u64 seen = now;
    if (seen < last_turn && mix(seen) % participants == me) {
      message.answer(seen);
      now = seen + 1;
    }
    if (by == carrier::mutex) {
      lock.unlock();
    } else {
      permit.release();
    }
    return seen;
  }

  [[nodiscard]] USHER_HOST_DEVICE u64 step_by_atomic(const usher::team& team, u64 now) const {
    constexpr auto acquire = usher::memory_order::acquire;
    constexpr auto release = usher::memory_order::release;
    const bool mine = is_mine(team, now);
    if (mine) message.answer(now);
    const auto order = mine ? release : acquire;
    u64 seen = now;
    if (by == carrier::fetch_add) {
      seen = turn.fetch_add(mine ? 1 : 0, order);
    } else if (by == carrier::fetch_max) {
      seen = turn.fetch_max(mine ? now + 1 : 0, order);
    } else if (by == carrier::fetch_xor) {
      seen = turn.fetch_xor(mine ? now ^ (now + 1) : 0, order);
    } else if (by == carrier::array_element) {
      seen = turns[1].fetch_add(mine ? 1 : 0, order);
    } else if (by == carrier::compare_exchange) {
      turn.compare_exchange(seen, mine ? now + 1 : now, order);
    } else if (mine) {
      turn.store(now + 1, release);
    } else {
      seen = turn.wait(now, acquire);
    }
    return mine ? now + 1 : seen;
  }
};

/// The token is a task, which each turn sends to a participant at random.
struct pass_task {
  letter message;
  usher::work_queue_ref<u64> queue;
  u64 participants;
  u64 last_turn;

  USHER_HOST_DEVICE void operator()(const usher::team& /*team*/) const {
    queue.drain([this](u64 turn, const usher::worker<u64>& worker) {
      message.answer(turn);
      if (turn + 1 == last_turn) return;
      worker.push_to(static_cast<unsigned>(mix(turn) % participants), turn + 1);
    });
    // The end of the round orders every task's writes.
    if (message.words[0] != last_turn) message.stale.fetch_add(1);
  }
};

}  // namespace test
