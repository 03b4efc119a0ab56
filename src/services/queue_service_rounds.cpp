// Between a queue's launches: opening the next round, and listing the tasks that are left.
#include <algorithm>
#include <cstring>
#include <utility>

#include "services/queue_service.hpp"

namespace usher::detail {

/// `round` leaves out those that kernels have opened, since they may open one more at any moment.
reply queue_service::reset(u32 round) {
  if (static_cast<i32>(round + load(opened_rounds_) - round_) <= 0)
    return {};  // another process was first
  if (carriers_.any()) return {was_cancelled_ ? errc::retry : errc::not_finished};
  if (next_carriers_.any()) return {errc::not_finished};  // their meeting may never be complete
  if (!finished_) return {cancelled_ ? errc::retry : errc::not_finished};
  start_round(round_ + 1);
  opened_by_votes_ = 0;
  return {};
}

reply queue_service::next_round(effects& out) {
  if (spans_machines_) return {errc::unsupported};
  const bool was_cancelled = was_cancelled_;
  const bool must_stop = std::exchange(must_stop_, false);
  const u64 carried_tasks = admit_carried(out);
  u64 pooled = pool_.deferred();
  if (finished_) {
    start_round(round_ + 1);
    closed_ = true;
    ++opened_by_votes_;
    wire_store(opened_rounds_, load(opened_rounds_) + 1);
  } else {
    pooled = larger<u64>(pool_.queued() + pipes_.look(round_).tasks, 1);
  }
  const u64 waiting = pooled + carried_tasks;
  // As in carry_to_meeting. Those who now leave hand their tasks back under a credit.
  if (was_cancelled || must_stop || waiting == 0) carriers_.reset();
  const round_news news{round_, static_cast<u32>(smaller(waiting, low_bits(32)))};
  return {errc::ok,
          (pooled != 0 ? round_flag::has_pooled : 0) |
              (was_cancelled ? round_flag::was_cancelled : 0) |
              (must_stop ? round_flag::must_stop : 0),
          bit_cast<u64>(news)};
}

void queue_service::note_carried(caller_id who, carried brought) {
  next_carriers_.set(channel_of(who));
  accounts_.at(channel_of(who)).carried = brought.tasks;
  must_stop_ = must_stop_ || brought.stops != 0;
}

/// Lends a credit to each participant that has brought tasks, and returns their number.
u64 queue_service::admit_carried(effects& out) {
  carriers_ = std::exchange(next_carriers_, {});
  u64 tasks = 0;
  for (u32 channel = 0, left = static_cast<u32>(carriers_.count()); left != 0; ++channel) {
    if (!carriers_[channel]) continue;
    --left;
    const u32 brought = std::exchange(accounts_.at(channel).carried, 0);
    if (brought == 0 || was_cancelled_) continue;
    lend_credit(make_caller(machine_, channel), out);
    tasks += brought;
  }
  return tasks;
}

void queue_service::start_round(u32 round) {
  round_ = round;
  closed_ = cancelled_ = was_cancelled_ = finished_ = crowded_ = false;
  producers_.clear();
  has_trays_ = 0;
  pool_.admit_deferred();
  tree_.start(round, true);
}

/// A piece is copied at each request, which keeps the arbiter free for others.
reply queue_service::list_piece(bulk_request asked, std::span<std::byte> into) {
  if (into.size() != sizeof(listed_piece)) return {errc::protocol_error};
  if (spans_machines_) return {errc::unsupported};
  if (culprit_) return {errc::peer_failed, *culprit_};
  if (busy_.any() || present_.any() || carriers_.any()) return {errc::not_finished};
  if (listed_version_ != version_) {
    listed_version_ = version_;
    listed_.clear();
    pool_.list_tasks(listed_);
    if (!cancelled_) pipes_.list_tasks(round_, listed_);
  }
  const task_run run = asked.first < listed_.size() ? listed_[asked.first] : task_run{};
  const listed_piece::head_part head{version_, listed_.size(), run.destination,
                                     static_cast<u32>(run.bytes.size() / stride_)};
  std::memcpy(into.data(), &head, sizeof head);
  std::ranges::copy(run.bytes, into.subspan(sizeof head).begin());
  return {};
}

}  // namespace usher::detail
