#include "services/queue_service.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include <usher/detail/queue_state.hpp>

#include "support/arena.hpp"

namespace usher::detail {
namespace {

/// What leaving workers may hand back beyond the capacity.
constexpr u64 overdraft_bytes = u64{1} << 30;

std::string validate_queue(const object_spec& spec) {
  if (spec.element_bytes < 4 || spec.element_bytes > max_task_bytes) return "bad size of task";
  return check_limits("number of pinned bytes", spec.pinned_bytes, u64{4} * chunk_bytes,
                      u64{256} << 20);
}

u64 queue_pinned_bytes(const object_spec& spec) { return status_bytes + spec.pinned_bytes; }

state_size queue_local_state(const object_spec& spec, const participant_shape& who) {
  const u64 deques = deques_for(who.is_gpu, who.processors);
  const u64 header = round_up(sizeof(queue_state) + deques * sizeof(deque));
  return {static_cast<u32>(header), header + deques * (stack_bytes / 2),
          header + deques * (u64{256} << 10) + (who.is_host ? 0 : staging_bytes(spec))};
}

}  // namespace

queue_service::queue_service(const service_setup& setup)
    : status_line_{reinterpret_cast<line*>(setup.pinned)},
      stride_{setup.spec.element_bytes},
      capacity_{setup.spec.size},
      handed_back_in_(pool_chunks(setup.spec)),
      machine_{setup.machine},
      spans_machines_{setup.spans_machines},
      participants_{*setup.participants},
      pool_{setup.pinned + status_bytes, pool_chunks(setup.spec), stride_},
      pipes_{setup},
      tree_{setup.parent},
      opened_rounds_{reinterpret_cast<u32*>(setup.pinned + opened_rounds_at)} {
  wire_store(opened_rounds_, 0U);
  wire_store(status_line_, published_);
  repeat_status(published_);  // the memory may have been another queue's
}

std::optional<reply> queue_service::handle(const request& asked, reply_address /*from*/,
                                           effects& out) {
  const reply result = answer(asked, out);
  if (result.code == errc::retry) return result;
  if (result.code == errc::ok && asked.code != queue_op::current_round) ++out.changes;
  update_status(out);
  return result;
}

reply queue_service::answer(const request& asked, effects& out) {
  const u64 value = asked.with.value;
  if (asked.code == queue_op::current_round) return {errc::ok, 0, round_ - load(opened_rounds_)};
  if (culprit_) return {errc::peer_failed, *culprit_};
  switch (asked.code.as<queue_op>()) {
    case queue_op::reserve:
      return reserve(asked.from, unpack_reservation(value));
    case queue_op::take:
      return take(asked.from, unpack_take_request(value), out);
    case queue_op::wake:
      return wake(asked.from, {static_cast<u32>(value)}, out);
    case queue_op::settle:
      return settle(asked.from, asked.with.index, value, out);
    case queue_op::close:
      if (value == round_) apply_event(queue_letter::close, 0, {}, out);
      return {};
    case queue_op::cancel:
      // Kernels open rounds faster than a host can aim at one, so any since the last reset will do.
      if (round_ - static_cast<u32>(value) > opened_by_votes_) return {};
      was_cancelled_ = true;
      if (finished_ && pool_.deferred() != 0) out.discards.push_back(pool_.clear());
      apply_event(queue_letter::cancel, 0, {}, out);
      return {};
    case queue_op::abandon:
      if (!finished_ || carriers_.any()) apply_event(queue_letter::broken, asked.from, {}, out);
      return {};
    case queue_op::reset:
      return reset(static_cast<u32>(value));
    case queue_op::next_round:
      return vote_.ask(value, [&] { return next_round(out); });
    case queue_op::open_producer:
      if (closed_) return {errc::closed};
      producers_[++last_token_] = asked.from;
      return {errc::ok, 0, last_token_};
    case queue_op::close_producer:
      producers_.erase(static_cast<u32>(value));
      return {};
    default:
      return {errc::protocol_error};
  }
}

reply queue_service::reserve(caller_id who, const reservation& wanted) {
  if (wanted.count == 0 || wanted.count > chunk_bytes / stride_) return {errc::protocol_error};
  if (cancelled_) return {errc::cancelled};
  if (wanted.from == sender::host
          ? closed_
          : wanted.from == sender::producer && !producers_.contains(wanted.token)) {
    return {errc::closed};
  }
  if (wanted.from >= sender::worker && !busy_[channel_of(who)]) return {errc::protocol_error};
  if (wanted.destination != anywhere && wanted.destination != next_round_only) {
    if (wanted.destination >= max_participants ||
        (participants_.expected >> wanted.destination & 1) == 0) {
      return {errc::out_of_range};
    }
    if ((participants_.gone >> wanted.destination & 1) != 0) {
      return {errc::peer_failed, make_caller(machine_, wanted.destination)};
    }
    if (wanted.from == sender::worker) pipes_.open(participants_);
  }
  const bool hands_back = wanted.from == sender::hand_back;
  const u64 overdraft = overdraft_bytes / stride_;
  const u64 held = pool_.queued() + pool_.deferred() + pool_.reserved();
  handed_back_ = std::min({handed_back_, held, overdraft});
  if (held + wanted.count > capacity_ + (hands_back ? overdraft : handed_back_))
    return {errc::full};
  const std::optional<u32> chunk = pool_.reserve(who, wanted);
  if (!chunk) return {errc::retry, 0, pool_.takes()};
  if (hands_back) handed_back_ += wanted.count;
  return {errc::ok, 0, *chunk};
}

reply queue_service::take(caller_id who, const take_request& room, effects& out) {
  if (room.tasks == 0 || room.directed == 0) return {errc::protocol_error};
  const auto loan = room.round == round_ ? pool_.take(who, room, takers_) : std::nullopt;
  if (!loan) return {errc::retry};
  u32& among_them = handed_back_in_.at(loan->tasks.chunk);
  among_them = static_cast<u32>(std::min<u64>(handed_back_, loan->tasks.count));
  handed_back_ -= among_them;
  const u32 channel = channel_of(who);
  lend_credit(who, out);
  if (!loan->tasks.directed && loan->origin != task_pool::seeded && loan->origin != who) {
    report_.rows.at(channel).stolen += loan->tasks.count;
    out.trace(trace_record::kind::steal, who, loan->tasks.count);
  }
  return {errc::ok, 0, pack(loan->tasks)};
}

reply queue_service::wake(caller_id who, tray_head tray, effects& out) {
  if (cancelled_ || finished_ || !tray.has_label(round_)) return {errc::cancelled};
  lend_credit(who, out);
  return {errc::ok, 0, round_};
}

void queue_service::lend_credit(caller_id who, effects& out) {
  account& taker = accounts_.at(channel_of(who));
  if (taker.credits++ == 0 && taker.idle_since != 0) {
    out.trace(trace_record::kind::idle, who, 0, std::exchange(taker.idle_since, 0));
  }
  busy_.set(channel_of(who));
}

reply queue_service::settle(caller_id who, u32 credits, u64 tasks_run, effects& out) {
  const u32 channel = channel_of(who);
  account& settler = accounts_.at(channel);
  if (credits > settler.credits) return {errc::protocol_error};
  // The participant counts modulo 2^32, and only takes that are in flight can remain.
  settler.credits = static_cast<u32>(settler.credits - credits);
  report_.rows.at(channel).tasks += tasks_run;
  if (settler.credits == 0) {
    busy_.reset(channel);
    settler.idle_since = out.time;
  }
  if (busy_.none()) {
    has_trays_ = pipes_.look(round_).receivers;
    check_destinations(out);
  }
  return {};
}

errc queue_service::post(caller_id from, u32 index, u64 value, effects& out) {
  queue_report::row& row = report_.rows.at(channel_of(from));
  bool valid = true;
  switch (static_cast<queue_post>(std::min(index, 0xffU))) {
    case queue_post::submit:
      valid = pool_.submit(from, value);
      check_destinations(out);
      break;
    case queue_post::release:
      valid = pool_.release(from, value, false);
      break;
    case queue_post::give_back:
      valid = pool_.release(from, value, true);
      if (valid) handed_back_ += larger(handed_back_in_.at(value), 1U) - 1;
      break;
    case queue_post::progress:
      row.tasks += value;
      break;
    case queue_post::entered:
      count_presence(from, 1, out);
      break;
    case queue_post::left:
      row.peak_tasks = std::max(row.peak_tasks, value);
      count_presence(from, -1, out);
      break;
    case queue_post::carry:
      note_carried(from, unpack_carried(value));
      return errc::ok;
    case queue_post::watching:
      accounts_.at(channel_of(from)).watchers += static_cast<i64>(value);
      return errc::ok;
    default:
      valid = false;
  }
  ++out.changes;
  update_status(out);
  return valid ? errc::ok : errc::protocol_error;
}

/// A participant may go while a chunk or a tray for it is being filled, and nobody else can run
/// those tasks.
void queue_service::check_destinations(effects& out) {
  const u64 stranded =
      (pool_.directed_mask() & participants_.gone) | (has_trays_ & ~pipes_.reachable());
  if (stranded == 0 || cancelled_) return;
  const auto receiver = static_cast<u32>(std::countr_zero(stranded));
  apply_event(queue_letter::broken, make_caller(machine_, receiver), {}, out);
}

void queue_service::count_presence(caller_id who, i64 change, effects& out) {
  const u32 channel = channel_of(who);
  account& visitor = accounts_.at(channel);
  visitor.visits += change;
  present_[channel] = visitor.visits > 0;
  if (is_host(who)) set_consumer(channel, present_[channel]);
  if (visitor.idle_since != 0) out.trace(trace_record::kind::idle, who, 0, visitor.idle_since);
  visitor.idle_since = present_[channel] && !busy_[channel] ? out.time : 0;
}

void queue_service::add_member(caller_id who, effects& out) {
  const u32 channel = channel_of(who);
  if (!members_[channel]) report_.rows.at(channel) = {is_host(who) ? 0U : 1U};
  members_.set(channel);

  if (!is_host(who)) set_consumer(channel, true);
  update_status(out);
}

void queue_service::on_caller_gone(caller_id who, bool failed, effects& out) {
  if (machine_of(who) != machine_) return;  // its own machine says what that means
  const u32 channel = channel_of(who);
  const bool produces =
      std::ranges::any_of(producers_, [who](const auto& p) { return p.second == who; });
  // A process that dies with the queue open may be the one that was to close it.
  const bool might_close = failed && is_host(who) && members_[channel] && !closed_;
  const bool has_trays =
      !is_host(who) && !cancelled_ && (pipes_.look(round_).receivers >> channel & 1) != 0;
  has_trays_ &= is_host(who) ? ~u64{0} : ~(u64{1} << channel);
  pipes_.exclude(channel);
  if (carriers_[channel] || (!finished_ && (busy_[channel] || pool_.involves(who) || has_trays ||
                                            produces || might_close))) {
    apply_event(queue_letter::broken, who, {}, out);
  }

  for (channel_set* set : {&members_, &present_, &busy_, &carriers_, &next_carriers_})
    set->reset(channel);
  set_consumer(channel, false);
  accounts_.at(channel) = {};
  update_status(out);
}

void queue_service::on_caller_replaced(caller_id who) { report_.rows.at(channel_of(who)) = {}; }

void queue_service::apply_event(letter::kind news, u64 culprit, std::optional<u32> source,
                                effects& out) {
  if (news == queue_letter::broken) {
    if (culprit_) return;
    culprit_ = static_cast<caller_id>(culprit);
  } else {
    bool& flag = news == queue_letter::close    ? closed_
                 : news == queue_letter::cancel ? cancelled_
                                                : finished_;
    if (flag || finished_) return;
    flag = closed_ = true;
  }
  tree_.spread(news, culprit, source, out);
}

void queue_service::on_child_opened(u32 machine, effects& out) {
  const auto tell = [&](letter::kind what, u64 number) {
    out.letters.push_back({machine, {.what = what, .round = round_, .number = number}});
  };
  tree_.add_child(machine, !closed_);
  tell(queue_letter::welcome, closed_ ? 0 : 1);
  if (closed_) tell(queue_letter::close, 0);
  if (cancelled_) tell(queue_letter::cancel, 0);
  if (finished_) tell(queue_letter::finish, 0);
  if (culprit_) tell(queue_letter::broken, *culprit_);
  update_status(out);
}

void queue_service::receive(letter& arrived, effects& out) {
  const letter::fixed_part& head = arrived.head;
  if (head.what == queue_letter::welcome) {
    round_ = head.round;
    tree_.start(round_, head.number != 0);
  }
  // A neighbour leaves a round only after this machine has heard that it is finished.
  if (static_cast<i32>(head.round - round_) > 0) start_round(head.round);
  if (head.round != round_ && head.what != queue_letter::broken) return;
  ++out.changes;
  if (head.what == queue_letter::close || head.what == queue_letter::cancel ||
      head.what == queue_letter::finish || head.what == queue_letter::broken) {
    apply_event(head.what, head.number, arrived.peer, out);
  } else if (head.what != queue_letter::welcome) {
    tree_.note(arrived);
  }
  if (head.what == queue_letter::tasks) {
    pool_.import_tasks(std::move(arrived.body), make_caller(arrived.peer, anywhere));
  }
  update_status(out);
}

void queue_service::set_consumer(u32 channel, bool consumes) {
  consumers_[channel] = consumes;
  takers_ = std::max(static_cast<u32>(consumers_.count()), 1U);
}

reply queue_service::transfer(bulk_request asked, std::span<std::byte> into, effects& /*out*/) {
  if (asked.code == queue_op::list) return list_piece(asked, into);
  if (into.size() != sizeof(queue_report)) return {errc::protocol_error};
  queue_report report = report_;
  report.peak_pool_tasks = pool_.peak();
  std::memcpy(into.data(), &report, sizeof report);
  return {};
}

// Every machine has a pool of its own, so the proxy is the service itself, with a parent.
extern const kind_descriptor work_queue_kind{.name = "work_queue",
                                             .size_name = "capacity",
                                             .largest_size = u64{1} << 48,
                                             .validate = validate_queue,
                                             .pinned_bytes = queue_pinned_bytes,
                                             .local_state = queue_local_state,
                                             .make_service = construct<queue_service>,
                                             .make_proxy = construct<queue_service>,
                                             .tracks_members = true};

}  // namespace usher::detail
