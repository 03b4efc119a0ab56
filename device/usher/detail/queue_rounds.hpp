// What a worker in `drain_rounds` does between rounds.
//
// It stays in the queue, and carries its tasks for the next round in its outbox. They take no trip
// unless that fills up, or has a directed task too.
//
// Invariants
//  1. Each warp adds what it carries to `carrying` before its team meets, and the thread that
//     arrives for the team posts the sum.
//  2. That thread counts the credit, and a unit of activity for each worker with tasks, before any
//     worker hears of the new round. So the first to run out cannot return the credit early.
//  3. No code of the user's runs between the meeting and the round, and a worker that leaves
//     instead hands its tasks back. So carried tasks hold up nobody but the meeting.
#pragma once

#include <usher/detail/queue_upkeep.hpp>

namespace usher::detail {

/// Notes that the participant has come to a round, on behalf of all its workers.
USHER_INLINE void note_round(const queue_port& q, reply answer) {
  const auto news = bit_cast<round_news>(answer.value);
  store(&q.state().met_round, news.round);
  // Takers can start before anyone has read the status line.
  if ((answer.extra & round_flag::has_pooled) != 0)
    store(&q.state().offers, smaller(news.tasks, 8U));
}

/// Every warp of the team calls this before the meeting.
template <class Lanes>
USHER_INLINE void count_carried(Lanes group, const queue_port& q, u32 tasks, bool goes_on) {
  const u64 mine = pack(carried{tasks, tasks != 0 ? 1U : 0U, all_of(group, goes_on) ? 0U : 1U});
  if (mine != 0 && leads(group)) add(&q.state().carrying, mine);
}

/// What the whole team hears of the meeting.
struct round_verdict {
  u32 round;
  u32 code;  // `retry` to run that round, or else what `drain_rounds` returns
};

/// The part of the one thread that arrives for its team, by `vote`.
template <class Vote>
USHER_INLINE round_verdict carry_to_meeting(const queue_port& q, Vote vote) {
  require(q.at.to, prepare(q.at));
  const u64 brought = exchange(&q.state().carrying, u64{0});
  require(q.at.to, post_to_queue(q.at.to, queue_post::carry, brought));
  const reply answer = vote();
  const auto news = bit_cast<round_news>(answer.value);
  note_round(q, answer);
  const errc code = (answer.extra & round_flag::was_cancelled) != 0 ? errc::cancelled
                    : news.tasks == 0                               ? errc::finished
                    : (answer.extra & round_flag::must_stop) != 0   ? errc::ok
                                                                    : errc::retry;
  if (code == errc::retry && (answer.extra & round_flag::has_pooled) == 0) {
    // The status line has no more to say yet. To read it would slow the first workers' fences.
    store(&q.state().status, pack(queue_status{news.round, queue_phase::running, false, 0, 0}));
    fetch_max(&q.state().next_poll, now());
  }
  const u32 workers = unpack_carried(brought).workers;
  if (workers != 0 && code != errc::cancelled) gain_credit(q, news.round, workers);
  return {news.round, static_cast<u32>(code)};
}

/// Moves the carried tasks to the empty stack, unless they are `dropped`.
template <class Lanes>
USHER_INLINE void unload_carried(Lanes group, const queue_port& q, workspace& own, bool dropped) {
  if (own.outbox == 0) return;
  const u32 count = dropped ? 0 : own.outbox;
  copy_block(group, own.memory, outbox_view{own.memory}.tasks().base, count * q.stride);
  edit(group, [&] {
    own.bottom = own.outbox = 0;
    own.count = count;
    own.busy = count != 0;
  });
}

/// Readies a worker for the round that has just opened.
template <class Lanes>
USHER_OUTLINE errc begin_round(Lanes group, const queue_port& q, workspace& own, u32 width) {
  // A team with no tasks makes no settle, so its first warp keeps the watch.
  if (on_gpu && own.carries && warp_identity() == 0 && leads(group) &&
      load(&q.state().activity) == 0) {
    watch_for_end(q, begin_watch(q));
  }
  if (own.memory != nullptr) return share_new_tasks(group, q, own, width, false);
  const errc cause = open_workspace(group, q, own, never);
  // Some workspaces are left over, or a `drain` between two rounds could wait for one for ever. A
  // CPU participant has more of them than threads.
  const bool may_stay = !on_gpu || warp_identity() < q.at.to.self->workspace_count / 8 * 7;
  edit(group, [&] { own.carries = may_stay && own.memory != nullptr; });
  return cause;
}

}  // namespace usher::detail
