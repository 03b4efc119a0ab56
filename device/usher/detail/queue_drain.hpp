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
      const padded<T> held = task_at(next.task);
      probe_deque(group);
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
    USHER_BLOCK_SHARED char* task;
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
        if (mine == errc::ok) probe_deque(group);
        if (has_ended(mine)) mine = conclude(mine, close(group));
        if (leads(group)) {
          task = next.task;
          cause = mine;
        }
      }
      require_whole_block(q_.at.to);
      if (cause != errc::ok) break;
      const padded<T> held = task_at(task);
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
    char* task;  // this lane's; a lane without one gets the last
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

  /// Pops the next tasks. The usual way through touches only the workspace, and has few steps that
  /// depend on one another: each waits its turn behind the arithmetic of other warps' tasks.
  template <class Lanes>
  USHER_INLINE next_tasks choose(Lanes group, u32 width) {
    const u32 time = cycles();
    const bool due = time - last_tick_ > tick_cycles;
    worker_view own = workspace_;
    // The largest stack that needs no upkeep. An empty one needs it, and wraps below.
    const u32 most = due ? 0 : probe_ == 0 ? 2 * width - 1 : spill_level(stride);
    if (any_of(group, (own.inbox | own.outbox) != 0 || own.count - 1 >= most)) {
      if (any_of(group, needs_upkeep(own, width) || (due && leads(group)))) {
        const bool wanted = probe_ == 0 && larger(own.count, own.inbox) > width;
        if (due) last_tick_ = time;
        const errc cause = run_upkeep<stride>(group, q_, workspace_, width, {due, wanted, deque_});
        if (cause != errc::ok) return {cause, 0, nullptr};
        own = workspace_;
      }
      if (own.inbox != 0) return pop_kept(group, own, width);
    }
    return pop_stacked(group, own, width);
  }

  /// Whether a deque could use the worker's surplus, the stack and inbox are empty or one is too
  /// full, the inbox's turn is over, or the outbox has tasks. Sharing costs more than a short task,
  /// so under two warps' worth is a reason only at a tick.
  [[nodiscard]] USHER_INLINE bool needs_upkeep(const worker_view& own, u32 width) const {
    return (probe_ == 0 && larger(own.count, own.inbox) >= 2 * width) ||
           (own.inbox != 0 ? own.turn : own.count) == 0 || own.count > spill_level(stride) ||
           own.inbox > inbox_spill_level(stride) || own.outbox != 0;
  }

  template <class Lanes>
  USHER_INLINE next_tasks pop_stacked(Lanes group, const worker_view& own, u32 width) {
    const u32 count = smaller(own.count, width);
    const u32 mine = own.bottom + smaller(own.count - count + rank_in(group), own.count - 1);
    group.sync();
    if (leads(group)) {
      workspace_.count = own.count - count;
      workspace_.tasks_run = own.tasks_run + count;
    }
    return {errc::ok, count, own.memory + u64{wrapped(mine, stack_capacity(stride))} * stride};
  }

  template <class Lanes>
  USHER_INLINE next_tasks pop_kept(Lanes group, const worker_view& own, u32 width) {
    const u32 count = smaller(own.inbox, width);
    const u32 mine = smaller(rank_in(group), count - 1);
    const bool oldest = workspace_.order != kept_order::newest_first;
    const task_ring inbox = inbox_of(workspace_);
    const task_ring at = inbox.after(oldest ? mine : own.inbox - count + mine);
    edit(group, [&] {
      workspace_.inbox = own.inbox - count;
      workspace_.turn = own.turn - smaller(own.turn, count);
      workspace_.tasks_run = own.tasks_run + count;
      if (oldest) workspace_.inbox_bottom = inbox.after(count).first;
    });
    return {errc::ok, count, at.base + u64{at.first} * stride};
  }

  /// Reads one deque's word, which `choose` uses after the task. That hides the load's latency.
  template <class Lanes>
  USHER_INLINE void probe_deque(Lanes group) {
    deque_ = q_.random_deque(cycles());
    if (leads(group)) probe_ = static_cast<u32>(load(&q_.deque_at(deque_).word));
  }

  USHER_INLINE static const padded<T>& task_at(char* address) {
    return *reinterpret_cast<const padded<T>*>(in_global_memory(address));
  }

  const queue_port& q_;
  workspace& workspace_;
  u32 last_tick_ = cycles();
  u32 deque_ = 0;
  // In the leader, the low half of the word of deque `deque_`, which is zero if that was empty.
  u32 probe_ = 1;
};

}  // namespace usher::detail
