// What a worker in `drain` does between tasks: share, spill, look for work, and leave.
//
// `width` is the number of tasks that a worker runs at once, and whatever its stack holds beyond
// that is its surplus.
#pragma once

#include <usher/detail/park.hpp>
#include <usher/detail/queue_outbox.hpp>
#include <usher/detail/setup.hpp>

namespace usher::detail {

/// A busy worker looks at the queue's status about this often. It leaves the reading of pinned
/// memory to idle workers, unless the local copy is older than `busy_slack` nanoseconds.
inline constexpr u32 tick_cycles = on_gpu ? 160'000 : 40'000;
inline constexpr u64 busy_slack = 12'000;
/// Idle workers renew the copy this often. A GPU's reads over the bus slow its system fences down.
inline constexpr u64 idle_slack = on_gpu ? 6'000 : 1'000;
/// A `consumer` tells `empty` only from a fresh reading, so it reads more often.
inline constexpr u64 consumer_slack = on_gpu ? 1'000 : 0;

/// Returns `ok` if the worker should go on, and otherwise why not: the round is over,
/// the participant has failed, or the deadline has passed.
template <class Lanes>
USHER_INLINE errc check_round(Lanes group, const queue_port& q, workspace& own, u64 slack) {
  return by_leader(group, [&] {
    const reply answer = round_status(q, slack);
    own.culprit = answer.extra;
    if (!goes_on(answer.code)) return answer.code;
    const u64 plan = load(&q.state().pipes).first;
    own.order = q.order();
    own.has_pipes = plan != 0;
    return own.deadline != never && now() >= own.deadline ? errc::timed_out : errc::ok;
  });
}

/// Looks at the nearest deque and a few others, and takes about half of the first that has tasks.
template <class Lanes>
USHER_OUTLINE bool take_from_deques(Lanes group, const queue_port& q, workspace& own, u32 width,
                                    u32 attempt, bool only_kept) {
  const u32 rank = rank_in(group);
  const bool is_near = rank == 0 && (size_of(group) > 1 || attempt % 2 == 0);
  const u32 which = is_near ? q.nearest_deque() : q.random_deque(cycles() + rank);
  const deque_word word{rank < 2 || attempt % 8 == 0 ? load(&q.deque_at(which).word) : 0};
  const u32 found = group.ballot(word.offers(q.round) && (word.kept() || !only_kept));
  if (found == 0) return false;
  const u32 lane = first_lane(found);
  const deque_view view{group.shuffle(which, lane), {group.shuffle(word.bits, lane)}};
  const u32 held = view.seen.count();
  const bool kept = view.seen.kept();
  const task_ring to = kept ? inbox_of(own) : stack_of(own);
  const u32 count = smaller(smaller(held, larger(width, held / 2)), to.capacity / 4);
  if (!pop_from_deque(group, q, view, to, count, own.order)) return false;
  edit(group, [&] { (kept ? own.inbox : own.count) = count; });
  return true;
}

/// Adds a chunk from the host to a workspace whose inbox is at most half full. Returns `retry` if
/// nothing was to be had.
template <class Lanes>
USHER_OUTLINE errc take_from_host(Lanes group, const queue_port& q, workspace& own) {
  const reply answer = by_leader(group, [&] {
    const reply taken =
        take_chunk(q, own.count == 0 ? own.stack_size / 2U : 1U, own.inbox_size / 2U);
    own.culprit = taken.extra;
    return taken;
  });
  if (answer.code != errc::ok) return answer.code;
  const delivery got = unpack_delivery(answer.value);
  const task_ring to =
      got.directed ? inbox_of(own).after(own.inbox) : stack_of(own).after(own.count);
  copy_tasks(group, to, chunk_at(q, got.chunk), got.count, q.stride);
  edit(group, [&] { (got.directed ? own.inbox : own.count) += got.count; });
  return by_leader(group, [&] { return post_to_queue(q.at.to, queue_post::release, got.chunk); });
}

/// Follows a busy worker's take, which has given it a second unit of activity.
template <class Lanes>
USHER_INLINE errc keep_one_unit(Lanes group, const queue_port& q, errc taken) {
  if (taken != errc::ok) return taken == errc::retry ? errc::ok : taken;
  return by_leader(group, [&] { return release_activity(q, 1, 0); });
}

/// Adds a tray to an inbox that is at most half full. Returns `retry` if nothing was to be had.
template <class Lanes>
USHER_INLINE errc take_from_pipes(Lanes group, const queue_port& q, workspace& own, u64 plan,
                                  u32 tries) {
  const reply answer = take_tray(group, q, plan, tries, [&](task_ring tasks, u32 count) {
    if (own.inbox == 0) {
      copy_block(group, own.memory + stack_bytes, tasks.base, count * q.stride);
    } else {
      copy_tasks(group, inbox_of(own).after(own.inbox), tasks, count, q.stride);
    }
    edit(group, [&] {
      if (own.inbox == 0) own.inbox_bottom = 0;
      own.inbox += count;
      own.used_pipes = true;
    });
    return errc::ok;
  });
  if (answer.extra != 0) edit(group, [&] { own.culprit = answer.extra; });
  return answer.code;
}

/// Gives up the worker's unit of activity, if it holds one.
template <class Lanes>
USHER_INLINE errc go_idle(Lanes group, const queue_port& q, workspace& own) {
  if (!own.busy) return errc::ok;
  return by_leader(group, [&] {
    const errc cause = own.used_pipes ? start_lingering(q, own.tasks_run)
                                      : release_activity(q, 1, own.tasks_run, own.carries);
    own.busy = own.used_pipes = false;
    own.tasks_run = 0;
    return cause;
  });
}

/// Without a line in the pool, a turn is long enough that its end costs little.
USHER_INLINE void start_turn(workspace& own, u32 width) {
  own.turn = larger(own.inbox, own.order == kept_order::behind_pool ? 1 : 8 * width);
}

/// While trays are moving, one warp in eight takes no stealable task. Otherwise every worker could
/// be inside a task that waits for room in a pipe, with nobody left to empty the pipes.
template <class Lanes>
USHER_INLINE bool is_held_for_pipes(Lanes group, const queue_port& q) {
  return on_gpu && warp_identity() * 0x9e37'79b1U >> 29 == 7 &&
         from_leader(group, load(&q.state().linger)) != 0;
}

/// Whether a copy of the status line speaks of the end of this round, or of another round.
USHER_INLINE bool is_past_round(const queue_port& q, u64 status) {
  const queue_status news = unpack_queue_status(status);
  return news.round != q.round || news.phase == queue_phase::finished;
}

/// Waits until the workspace has a task, or there is a reason to stop.
template <class Lanes>
USHER_OUTLINE errc find_work(Lanes group, const queue_port& q, workspace& own, u32 width) {
  if (const errc cause = go_idle(group, q, own); cause != errc::ok) return cause;
  for (waiter wait;;) {
    const u64 plan = own.has_pipes ? read_pipe_status(group, q).plan : 0;
    errc cause = errc::retry;
    if (plan != 0)
      cause = take_from_pipes(group, q, own, plan, on_gpu && wait.rounds() > 1 ? 8 : 1);
    if (cause == errc::ok) break;
    if (cause != errc::retry) return cause;
    const bool is_held = plan != 0 && is_held_for_pipes(group, q);
    const u64 status = load(&q.state().status);  // early, to overlap the look at the deques
    const u32 is_idle = load(&q.state().is_idle);
    if (take_from_deques(group, q, own, width, wait.rounds(), is_held)) break;
    const bool is_urgent = any_of(group, is_idle != 0);
    // The acquire pairs with the store_release in refresh_status or watch_for_end.
    if (all_of(group, q.is_finished_by(status)) &&
        all_of(group, q.is_finished_by(load_acquire(&q.state().status)))) {
      return errc::finished;
    }
    if (any_of(group, is_past_round(q, status)) || wait.rounds() % 4 == 0 ||
        (!on_gpu && wait.rounds() > 64)) {
      cause = check_round(group, q, own, idle_slack);
      if (cause == errc::ok && plan != 0) cause = tend_pipes(group, q, plan);
      if (cause != errc::ok) return cause;
      cause = is_held ? errc::retry : take_from_host(group, q, own);
      if (cause == errc::ok) break;
      if (cause != errc::retry) return cause;
    }
    // Idle warps take issue slots from busy ones, so they slow down while there are any. In
    // `drain_rounds` they stay alert at first, since the wait for the end is much of a short round.
    const u32 longest = own.carries && wait.rounds() < 32 ? 1 : is_urgent ? 5 : 32;
    cause = wait.pause(group, q.at.to, smaller(wait.rounds() + 1, longest) * 200);
    if (cause != errc::ok) return cause;
  }
  edit(group, [&] {
    own.busy = true;
    start_turn(own, width);
  });
  return errc::ok;
}

/// Moves the older half of a surplus to each empty deque that it meets, starting at `which`.
template <class Lanes>
USHER_OUTLINE void share_locally(Lanes group, const queue_port& q, workspace& own, u32 width,
                                 u32 which) {
  while (larger(own.count, own.inbox) > width) {
    const bool kept = own.inbox > own.count;
    // Kept tasks whose turn has not come must not pass those in the pool by way of a deque.
    const bool waits = kept && own.order == kept_order::behind_pool;
    const u32 half = smaller(larger(own.count, own.inbox), waits ? own.turn : ~0U) / 2;
    if (half == 0) return;
    const task_ring from = kept ? inbox_of(own) : stack_of(own);
    if (!push_to_deque(group, q, {from_leader(group, which), {0}}, from, half, kept)) return;
    edit(group, [&] {
      if (kept) {
        drop_oldest_kept(own, half);
      } else {
        drop_oldest(own, half);
      }
    });
    which = q.random_deque(cycles());
  }
}

/// Answers the arbiter's demand, if there is any and this worker is among the first to see it.
template <class Lanes>
USHER_OUTLINE errc share_with_host(Lanes group, const queue_port& q, workspace& own, u32 width) {
  if (by_leader(group, [&] { return claim_demand(q) ? 1U : 0U; }) == 0) return errc::ok;
  // Give from the stack or the deques, whichever has more. Workers keep taking from a deque, so the
  // few tasks left there tend to be small ones, which are not worth a trip.
  const bool has_surplus = own.count > width;
  const bool from_stack =
      has_surplus && own.count > view_deque(group, q, q.nearest_deque()).seen.count();
  errc cause = from_stack ? errc::retry : share_from_deques(group, q);
  if (cause == errc::retry && has_surplus) {
    const u32 half = smaller(own.count / 2, chunk_bytes / q.stride);
    cause = send_tasks(group, q, stack_of(own), {half, anywhere, sender::worker, false, 0});
    if (cause == errc::ok) edit(group, [&] { drop_oldest(own, half); });
  }
  // With nothing to give, leave the demand for another worker to claim.
  if (cause == errc::retry && leads(group)) add(&q.state().wanted, 1U);
  return cause == errc::retry || cause == errc::full ? errc::ok : cause;
}

/// Keeps the pipes moving when no worker is idle.
template <class Lanes>
USHER_INLINE errc serve_pipes(Lanes group, const queue_port& q, workspace& own) {
  const u64 plan = read_pipe_status(group, q).plan;
  if (plan == 0) return errc::ok;
  errc cause = tend_pipes(group, q, plan);
  if (cause != errc::ok || own.inbox > own.inbox_size / 2U) return cause;
  return keep_one_unit(group, q, take_from_pipes(group, q, own, plan, 1));
}

/// A busy worker's periodic duties.
template <class Lanes>
USHER_OUTLINE errc tick(Lanes group, const queue_port& q, workspace& own, u32 width) {
  errc cause = check_round(group, q, own, busy_slack);
  if (cause == errc::ok && own.tasks_run >= 1U << 16) {
    cause = by_leader(group, [&] {
      const u32 count = own.tasks_run;
      own.tasks_run = 0;
      return post_to_queue(q.at.to, queue_post::progress, count);
    });
  }
  if (cause == errc::ok && own.has_pipes) cause = serve_pipes(group, q, own);
  return cause == errc::ok ? share_with_host(group, q, own, width) : cause;
}

/// If older kept tasks wait elsewhere, sends the inbox's behind them. So it does if the stack has
/// tasks, which kept ones that keep making more would otherwise never let run.
template <class Lanes>
USHER_OUTLINE errc end_turn(Lanes group, const queue_port& q, workspace& own, u32 width) {
  edit(group, [&] { start_turn(own, width); });
  // A warp's few tasks are not worth a trip to the host, and other warps will see to the rest.
  if (own.order == kept_order::newest_first || own.inbox < 4 * (width - 1)) return errc::ok;
  // Small parcels would stay small, and circle through the pool for ever. These gather instead.
  if (!on_gpu && own.order == kept_order::behind_pool && own.inbox < own.inbox_size / 4U &&
      own.count <= spill_level(q.stride)) {
    const errc cause = keep_one_unit(group, q, take_from_host(group, q, own));
    edit(group, [&] { start_turn(own, width); });
    return cause;
  }
  const bool others_wait = own.order == kept_order::behind_pool || own.count != 0 ||
                           view_deque(group, q, q.nearest_deque()).seen.count() != 0;
  if (!others_wait) return errc::ok;
  const errc cause = send_to_back(group, q, inbox_of(own), own.inbox, own.order);
  if (cause == errc::ok) edit(group, [&] { own.inbox = 0; });
  return cause == errc::full ? errc::ok : cause;
}

/// Spreads the tasks that a worker has just come by.
template <class Lanes>
USHER_INLINE errc share_new_tasks(Lanes group, const queue_port& q, workspace& own, u32 width,
                                  bool tick_is_due) {
  const bool has_surplus = own.count > width;
  if (larger(own.count, own.inbox) > width)
    share_locally(group, q, own, width, q.random_deque(cycles()));
  return tick_is_due || has_surplus ? share_with_host(group, q, own, width) : errc::ok;
}

/// Why a worker came to `run_upkeep`, as its leader saw it.
struct upkeep_reasons {
  bool tick_is_due;
  bool deque_is_empty;  // the worker has a surplus, and found `deque` empty
  u32 deque;
};

/// Leaves the workspace with a task to run, or returns the reason to stop. It does what is due, in
/// this order: ends the inbox's turn, sends the outbox, feeds an empty deque, spills a full stack,
/// and looks for work if none is left. The outbox goes early, since a worker must not go idle with
/// tasks of this round in it. This is inline and its steps are not: a kernel needs the registers of
/// its deepest chain of calls, added up.
template <u32 Stride, class Lanes>
USHER_INLINE errc run_upkeep(Lanes group, const queue_port& q, workspace& own, u32 width,
                             upkeep_reasons why) {
  constexpr u32 stack = stack_capacity(Stride);
  const u32 stacked = smaller(own.count, stack);
  const u32 kept = own.inbox;
  const u32 peak = larger(own.peak, stacked + kept);
  const bool has_directed = (kept | own.outbox) != 0;
  edit(group, [&] {
    own.count = stacked;
    own.peak = peak;
  });
  const bool due = group.ballot(why.tick_is_due && leads(group)) != 0;
  const bool wanted = group.ballot(why.deque_is_empty && leads(group)) != 0;

  if (has_directed) {
    errc cause = kept != 0 && own.turn == 0 ? end_turn(group, q, own, width) : errc::ok;
    const bool is_last = own.count + own.inbox == 0;
    const bool is_full = own.outbox + width > outbox_capacity(Stride);
    if (cause == errc::ok && (is_full || ((due || is_last) && !carries_outbox(group, own))))
      cause = empty_outbox(group, q, own, is_last);
    if (cause == errc::ok && own.inbox > inbox_spill_level(Stride))
      cause = spill_inbox(group, q, own);
    if (cause != errc::ok) return cause;
  }
  if (wanted) share_locally(group, q, own, width, why.deque);
  if (own.count > spill_level(Stride)) {
    const u32 excess = own.count - stack / 2;
    const errc cause = spill(group, q, stack_of(own), excess, sender::worker, false);
    if (cause != errc::ok) return cause;
    edit(group, [&] { drop_oldest(own, excess); });
  }
  if (own.count + own.inbox != 0) return due ? tick(group, q, own, width) : errc::ok;

  // A worker that always finds more work must still hear of a deadline or a cancel.
  if (due && own.busy) {
    if (const errc cause = check_round(group, q, own, busy_slack); cause != errc::ok) return cause;
  }
  if (const errc cause = find_work(group, q, own, width); cause != errc::ok) return cause;
  return share_new_tasks(group, q, own, width, due);
}

/// Makes the warp a worker. The workspace is left without memory if the round or the budget ended
/// first.
template <class Lanes>
USHER_OUTLINE errc open_workspace(Lanes group, const queue_port& q, workspace& own, u64 budget) {
  return by_leader(group, [&] {
    own = workspace{};
    own.stack_size = static_cast<u16>(stack_capacity(q.stride));
    own.inbox_size = static_cast<u16>(inbox_capacity(q.stride));
    if (const errc cause = prepare(q.at); cause != errc::ok) return cause;
    own.deadline = budget == never ? never : deadline_after(budget);
    // A warp for which there is no workspace waits for one, or for the end.
    for (u32 attempt = 0;; nap(attempt, 100'000), ++attempt) {
      const reply news = round_status(q, idle_slack);
      own.culprit = news.extra;
      if (!goes_on(news.code)) return news.code;
      own.memory = claim_workspace(q.at.to, attempt);
      if (own.memory != nullptr) return enter_queue(q);
      if (now() >= own.deadline) return errc::timed_out;
    }
  });
}

/// Hands back the tasks that are still on the stack and in the inbox, and leaves the queue.
template <class Lanes>
USHER_OUTLINE errc close_workspace(Lanes group, const queue_port& q, workspace& own) {
  if (own.memory == nullptr) return errc::ok;
  errc cause = errc::ok;
  if (own.inbox != 0) {
    cause = spill(group, q, inbox_of(own), own.inbox, sender::hand_back, true);
  }
  if (cause == errc::ok && own.count != 0) {
    cause = spill(group, q, stack_of(own), own.count, sender::hand_back, false);
  }
  if (cause == errc::ok) cause = go_idle(group, q, own);
  if (cause == errc::ok) cause = stop_lingering(group, q, never);
  if (cause == errc::ok) cause = leave_queue(group, q, own.peak);
  if (cause != errc::ok) return cause;
  edit(group, [&] {
    release_workspace(q.at.to, own);
    own.memory = nullptr;
    own.carries = false;
  });
  return errc::ok;
}

}  // namespace usher::detail
