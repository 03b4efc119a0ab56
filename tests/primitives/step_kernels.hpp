// Kernels for the tests of tiles, budgets, rounds and going on after a failure.
#pragma once

#include <functional>

#include "support/portable.hpp"

namespace test {

inline constexpr usher::duration no_hurry = usher::duration::seconds(1e6);

/// Counts each index in `visits`, and how each caller left in `ends`, at the `errc`'s number. A
/// block keeps its index in the last word of `shared_words`.
template <usher::task_scope Scope>
struct visit_tiles {
  usher::work_range_ref range;
  usher::atomic_array_ref<u32> visits;
  usher::atomic_array_ref<u32> ends;
  usher::duration budget = no_hurry;
  u64 nanoseconds = 0;
  u64 cancel_at = ~u64{0};
  u64 shared_words = 1;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    const errc end = range.for_each<Scope>(budget, [&](u64 index) {
      if (nanoseconds != 0) pause_for(nanoseconds);
      if (index == cancel_at) range.cancel();
      if (agree_on(all, index)) visits[index].add(1);
    });
    ends[static_cast<u64>(end)].add(1);
  }

  /// True for one of the threads that share an index, if all of them have the same.
  [[nodiscard]] USHER_HOST_DEVICE bool agree_on(const usher::team& all, u64 index) const {
    using namespace usher::detail;
    if constexpr (Scope == usher::task_scope::warp) {
      const auto warp = whole_warp::here();
      return all_of(warp, from_leader(warp, index) == index) && leads(warp);
    } else if constexpr (Scope == usher::task_scope::block) {
      u64& word = all.shared_memory<u64>()[shared_words - 1];
      if (block::rank() == 0) word = index;
      block::sync_count(true);
      return block::sync_count(word == index) == block::size() && block::rank() == 0;
    } else {
      return true;
    }
  }
};

/// Each step adds one to every cell, which must hold the step's number. The budget cuts steps
/// short.
struct step_range {
  usher::work_range_ref range;
  usher::barrier_ref meeting;
  usher::buffer_ref<u64> cells;
  u64 steps;
  usher::duration budget;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    for (u64 step = 0; step < steps;) {
      static_cast<void>(
          range.for_each(budget, [&](u64 i) { cells[i] += cells[i] == step ? 1 : 99; }));
      if (range.next_round(all, meeting)) ++step;
    }
  }
};

/// The same with no budget, and one call for each step, unless the team `takes_two_calls`.
struct step_range_at_once {
  usher::work_range_ref range;
  usher::barrier_ref meeting;
  usher::buffer_ref<u64> cells;
  usher::atomic_ref<u64> steps_done;  // by this team, in earlier launches
  u64 steps;
  bool takes_two_calls = false;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    const u64 first = steps_done.load();
    for (u64 step = first; step < first + steps; ++step) {
      const auto visit = [&](u64 i) { cells[i] += cells[i] == step ? 1 : 99; };
      if (takes_two_calls) {
        range.next_round(all, meeting);
        range.for_each(visit);
      } else {
        range.for_each(all, meeting, visit);
      }
    }
    all.sync();
    if (all.rank() == 0) steps_done.fetch_add(steps);
  }
};

/// It lives for `rounds` more, and in each has a tree of `depth` levels below it.
struct creature {
  u32 born_in;
  u32 rounds;
  u32 depth;
};

/// Counts a creature in its round, and pushes what follows from it.
USHER_HOST_DEVICE inline void live(const creature& one, usher::worker<creature>& worker,
                                   const usher::atomic_array_ref<u64>& runs, u32 send_to,
                                   u32 litter) {
  runs[one.born_in].add(1);
  for (u32 copy = 0; one.rounds != 0 && copy < litter; ++copy)
    worker.push_next({one.born_in + 1, one.rounds - 1, one.depth});
  if (one.depth == 0) return;
  const creature child{one.born_in, 0, one.depth - 1};
  worker.push(child);
  send_to == ~0U ? worker.push(child) : worker.push_to(send_to, child);
}

/// Runs up to `steps` rounds, or with none, drains once. Counts the tasks of each round in `runs`.
struct step_queue {
  usher::work_queue_ref<creature> queue;
  usher::barrier_ref meeting;
  usher::atomic_array_ref<u64> runs;
  u64 steps = 0;
  usher::duration budget = no_hurry;
  u32 send_to = ~0U;  // a participant for half of the children
  u32 litter = 1;     // the copies that a task leaves to the next round

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    auto present = queue;
    u64 step = 0;
    do {
      static_cast<void>(
          present.drain_for(budget, [&](const creature& one, usher::worker<creature>& worker) {
            live(one, worker, runs, send_to, litter);
          }));
    } while (step++ < steps && present.next_round(all, meeting) != 0);
  }
};

/// What the last thread of a team does after one of its rounds.
enum class interlude : u8 { none, stop, cancel, fail, pause };

/// The same in `drain_rounds`. Each thread adds one to `ends` at the number of its result, and
/// each team counts its calls of `after_round` in `steps`.
template <usher::task_scope Scope>
struct drain_steps {
  usher::work_queue_ref<creature> queue;
  usher::barrier_ref meeting;
  usher::atomic_array_ref<u64> runs;
  usher::atomic_array_ref<u32> ends;
  usher::atomic_ref<u64> steps;
  u32 send_to = ~0U;
  u32 litter = 1;
  u32 first_born = 0;  // the round that the launch starts with
  interlude act = interlude::none;
  u32 act_after = 0;              // this round
  usher::buffer_ref<u64> gate{};  // a pause sets its first word, and lasts until the second is set

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    using namespace usher::detail;
    auto present = queue;
    u32 step = 0;
    const bool speaks = Scope == usher::task_scope::thread ||
                        block::rank() % (Scope == usher::task_scope::warp ? 32 : 1024) == 0;
    const auto run = [&](const creature& one, usher::worker<creature>& worker) {
      // No task runs in another round than its own.
      if (speaks && one.born_in == first_born + step) live(one, worker, runs, send_to, litter);
    };
    const errc end = present.template drain_rounds<Scope>(all, meeting, run, [&] {
      const bool is_last = all.rank() + 1 == all.size();
      if (is_last) steps.fetch_add(1);
      return step++ != act_after || !is_last || perform();
    });
    ends[static_cast<u64>(end)].add(1);
  }

  [[nodiscard]] USHER_HOST_DEVICE bool perform() const {
    if (act == interlude::fail) runs[runs.size()].add(1);
    if (act == interlude::cancel) queue.cancel();
    if (act == interlude::pause) {
      poke(gate[0], 1);
      while (peek(gate[1]) == 0) pause_for(20'000);
    }
    return act != interlude::stop;
  }
};

/// After the first round of `queue`, the same team drains `side`.
struct drain_between {
  usher::work_queue_ref<creature> queue;
  usher::work_queue_ref<creature> side;
  usher::barrier_ref meeting;
  usher::atomic_array_ref<u64> runs;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    auto present = queue;
    const auto run = [&](const creature& one, usher::worker<creature>& worker) {
      live(one, worker, runs, ~0U, 1);
    };
    present.drain_rounds(all, meeting, run, [&] { return side.drain(run) == errc::finished; });
  }
};

template <>
void launch_team(const usher::participant& who, const drain_between& kernel,
                 usher::team_shape shape);

/// A slice of a long sum. A participant that `fails` does so once it has taken an index.
struct sum_slice {
  usher::work_range_ref range;
  usher::barrier_ref meeting;
  usher::tally_ref<u64> sum;
  bool fails;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    static_cast<void>(range.for_each(usher::duration::microseconds(200), [&](u64 index) {
      pause_for(20'000);
      sum.accumulate(fails ? 1 : 0, mix(index));
    }));
    meeting.arrive_and_wait(all);
  }
};

/// The host forms of `next_round`, as a file that nvcc compiles has them.
usher::work_range_ref next_round(const usher::work_range& range, const usher::participant& who,
                                 const usher::barrier& meeting);
usher::work_queue_ref<creature> next_round(const usher::work_queue<creature>& queue,
                                           const usher::participant& who,
                                           const usher::barrier& meeting);

/// What `enqueue` launches on a GPU, as a graph that the result replays. For CPU threads, it is
/// `enqueue` itself.
std::function<void()> captured(const usher::participant& who, std::function<void()> enqueue);

}  // namespace test
