// What follows from a queue's state after each step, and how workers and snapshots get to see it.
#include <algorithm>

#include "services/queue_service.hpp"

namespace usher::detail {

bool queue_service::is_idle() const {
  return busy_.none() && pool_.is_empty() && (has_trays_ == 0 || cancelled_) &&
         tree_.children_are_settled();
}

queue_phase queue_service::phase() const {
  if (culprit_) return queue_phase::broken;
  if (cancelled_) return queue_phase::cancelled;
  if (finished_) return queue_phase::finished;
  if (is_idle() && !tree_.spans_machines()) return queue_phase::idle;
  return crowded_ ? queue_phase::crowded : queue_phase::running;
}

void queue_service::update_status(effects& out) {
  ++version_;
  if ((cancelled_ || culprit_) && pool_.queued() + pool_.deferred() != 0)
    out.discards.push_back(pool_.clear());
  crowded_ = crowded_ || (pool_.directed_mask() != 0 && pool_.queued() > capacity_ / 2);
  const channel_set waiting = present_ & ~busy_;
  const u32 idle_takers = waiting.none() ? 0 : static_cast<u32>(waiting.count());
  if (!culprit_ && !finished_) {
    if (!cancelled_ && tree_.spans_machines()) tree_.trade(pool_, idle_takers, takers_, out);
    if (closed_ && (cancelled_ || producers_.empty()) && is_idle()) {
      if (tree_.is_root()) apply_event(queue_letter::finish, 0, {}, out);
      tree_.settle(out);
    }
  }

  // One parcel more than is asked for, so that a long task does not hold up the next steal.
  const bool shared = takers_ > 1 || tree_.spans_machines();
  const u64 stock = pool_.stock();
  const bool demand = shared && stock + pool_.stock_coming() <= idle_takers + tree_.askers();
  const queue_status news{round_, phase(), demand, static_cast<u32>(std::min<u64>(stock, 31)),
                          culprit_.value_or(0) & 0x7f'ffff};
  const line latest{pack(news), pool_.directed_mask()};
  if (latest != published_) publish(latest);
  if (out.time != 0 && pool_.queued() != traced_depth_) {
    out.trace(trace_record::kind::depth, 0, traced_depth_ = pool_.queued());
  }
}

void queue_service::publish(line status) {
  published_ = status;
  if (finished_ && carriers_.any()) repeat_status(status);
  wire_store(status_line_, status);
}

void queue_service::repeat_status(line status) {
  char* const pinned = reinterpret_cast<char*>(status_line_);
  for (u32 which = 0; which < end_lines; ++which)
    wire_store(reinterpret_cast<line*>(pinned + end_line_at(which)), status);
}

occupancy queue_service::describe() const {
  occupancy state;
  for (u32 channel = 0; channel < max_channels; ++channel) {
    const bool watches = accounts_.at(channel).watchers > 0;
    if (busy_[channel] || present_[channel] || watches) {
      (busy_[channel] ? state.holders : state.waiters).push_back({make_caller(machine_, channel)});
    }
  }
  state.depth = pool_.queued() + (cancelled_ ? 0 : pipes_.look(round_).tasks);
  // Workers in `drain_rounds` stay present after the end, while the program does what it will.
  state.stuck =
      !state.waiters.empty() && state.holders.empty() && !finished_ && !tree_.spans_machines();
  return state;
}

}  // namespace usher::detail
