// The loop of `drain`.
#pragma once

#include <usher/detail/queue_holder.hpp>
#include <usher/detail/queue_upkeep.hpp>
#include <usher/worker.hpp>

namespace usher::detail {

/// Frees a workspace on the way out, and breaks the queue if that way is an exception.
class workspace_guard {
 public:
  USHER_INLINE workspace_guard(const queue_port& queue, const workspace& mine, bool leader)
      : queue_{queue}, workspace_{mine}, leader_{leader}, holder_{queue.at.to, true} {}

  USHER_INLINE ~workspace_guard() {
    if (!leader_ || workspace_.memory == nullptr) return;
    if (exceptions_in_flight() > exceptions_) abandon_queue(queue_);
    release_workspace(queue_.at.to, workspace_);
  }

  workspace_guard(const workspace_guard&) = delete;
  workspace_guard& operator=(const workspace_guard&) = delete;

 private:
  const queue_port& queue_;
  const workspace& workspace_;
  bool leader_;
  task_holder holder_;
  int exceptions_ = exceptions_in_flight();
};

template <class T>
class drain_loop {
 public:
  USHER_INLINE drain_loop(const queue_port& queue, workspace& shared)
      : q_{queue}, workspace_{shared} {}

  /// A warp runs up to `width` tasks at a time. With a width of one, all its lanes run the task.
  template <class Lanes, class Run>
  USHER_INLINE errc run_by_warp(Lanes group, u32 width, u64 budget, Run& run) {
    require_whole_group(group, q_.at.to);
    errc cause = open_workspace(group, q_, workspace_, budget);
    const workspace_guard guard{q_, workspace_, leads(group)};
    worker<T> helper{q_, workspace_, 0};
    while (cause == errc::ok) {
      const next_tasks next = choose(group, width);
      cause = next.cause;
      if (cause != errc::ok) break;
      const padded<T> held = *next.task;
      group.sync();  // the tasks are out before pushes overwrite them
      const bool has_task = width == 1 || rank_in(group) < next.count;
      helper.running_ = width == 1 ? size_of(group) : next.count;
      if (has_task) run(held.task, helper);
      group.sync();
      require_whole_group(group, q_.at.to);
    }
    return conclude(cause, has_ended(cause) ? close(group) : cause);
  }

  /// The block's first warp keeps the workspace, and the whole block runs each task.
  template <class Run>
  USHER_INLINE errc run_by_block(u64 budget, Run& run) {
    USHER_BLOCK_SHARED const padded<T>* task;
    USHER_BLOCK_SHARED errc cause;
    const auto group = whole_warp::here();
    const bool keeps_workspace = block::rank() < warp_width;
    require_whole_block(q_.at.to);
    errc mine = keeps_workspace ? open_workspace(group, q_, workspace_, budget) : errc::ok;
    const workspace_guard guard{q_, workspace_, keeps_workspace && leads(group)};
    worker<T> helper{q_, workspace_, 0};
    for (;;) {
      if (keeps_workspace) {
        const next_tasks next = mine == errc::ok ? choose(group, 1) : next_tasks{mine, 0, nullptr};
        mine = next.cause;
        if (has_ended(mine)) mine = conclude(mine, close(group));
        if (leads(group)) {
          task = next.task;
          cause = mine;
        }
      }
      require_whole_block(q_.at.to);
      if (cause != errc::ok) break;
      const padded<T> held = *task;
      require_whole_block(q_.at.to);
      run(held.task, helper);
      require_whole_block(q_.at.to);
    }
    mine = conclude(cause, has_ended(cause) ? errc::ok : cause);
    require_whole_block(q_.at.to);
    return mine;
  }

 private:
  static constexpr u32 stride = stride_of<T>;

  /// What a worker runs next, or in `cause`, why it stops.
  struct next_tasks {
    errc cause;
    u32 count;
    const padded<T>* task;  // this lane's; a lane without one gets the last
  };

  USHER_INLINE static bool has_ended(errc cause) {
    return cause == errc::finished || cause == errc::cancelled || cause == errc::timed_out;
  }

  template <class Lanes>
  USHER_INLINE errc close(Lanes group) {
    const errc cause = empty_outbox(group, q_, workspace_, false);
    return cause == errc::ok ? close_workspace(group, q_, workspace_) : cause;
  }

  /// Returns how the round ended, unless there is `trouble`, which stops the thread.
  [[nodiscard]] USHER_INLINE errc conclude(errc outcome, errc trouble) const {
    if (trouble != errc::ok) stop(q_.at.to, trouble, workspace_.culprit);
    return outcome;
  }

  /// Pops the next tasks. The usual way through touches only the workspace. It calls run_upkeep
  /// when a tick is due, a deque could use its surplus, the stack and inbox are empty or one is too
  /// full, the inbox's turn is over, or the outbox has tasks.
  template <class Lanes>
  USHER_INLINE next_tasks choose(Lanes group, u32 width) {
    const u32 time = cycles();
    const bool due = time - last_tick_ > tick_cycles;
    worker_view own = workspace_;
    // Against a limit that is known only now, so that ptxas does not wait for the probe earlier.
    const u32 most = larger(own.count, own.inbox);
    const bool wanted = probe_ < opaque(most > width ? 1 : 0);
    // Sharing costs more than a short task, so under two warps' worth is a reason only at a tick.
    const bool is_worth_it = wanted && most >= 2 * width;
    const bool calm = (own.inbox != 0 ? own.turn : own.count) != 0 &&
                      own.count <= spill_level(stride) && own.inbox <= inbox_spill_level(stride) &&
                      own.outbox == 0;
    if (!all_of(group, calm && !(leads(group) && (due || is_worth_it)))) {
      const errc cause = run_upkeep<stride>(group, q_, workspace_, width, {due, wanted, deque_});
      if (cause != errc::ok) return {cause, 0, nullptr};
      if (due) last_tick_ = time;
      own = workspace_;
    }
    // Look at one deque now and use the word after the task, which hides the load's latency.
    deque_ = q_.random_deque(time);
    if (leads(group)) probe_ = static_cast<u32>(load(&q_.deque_at(deque_).word));

    const u32 count = smaller(own.inbox != 0 ? own.inbox : own.count, width);
    const u32 mine = smaller(rank_in(group), count - 1);
    const task_ring stack{own.memory, own.bottom, stack_capacity(stride)};
    task_ring at = stack.after(own.count - count + mine);
    group.sync();
    if (leads(group)) workspace_.tasks_run = own.tasks_run + count;
    if (own.inbox == 0) {
      if (leads(group)) workspace_.count = own.count - count;
    } else {
      at = pop_kept(group, count, mine);
    }
    return {errc::ok, count,
            reinterpret_cast<const padded<T>*>(in_global_memory(at.base)) + at.first};
  }

  /// Takes `count` tasks out of the inbox, and returns the place of the one numbered `mine`.
  template <class Lanes>
  USHER_INLINE task_ring pop_kept(Lanes group, u32 count, u32 mine) {
    workspace& own = workspace_;
    const bool oldest = own.order != kept_order::newest_first;
    const task_ring inbox = inbox_of(own);
    const task_ring at = inbox.after(oldest ? mine : own.inbox - count + mine);
    edit(group, [&] {
      own.inbox -= count;
      own.turn -= smaller(own.turn, count);
      if (oldest) own.inbox_bottom = inbox.after(count).first;
    });
    return at;
  }

  const queue_port& q_;
  workspace& workspace_;
  u32 last_tick_ = cycles();
  u32 deque_ = 0;
  u32 probe_ = 1;  // the low half of the word of deque `deque_`, which is zero if that was empty
};

}  // namespace usher::detail
