// Requests, replies, and the comings and goings of participants.
#include "engine/hub.hpp"

#include <algorithm>
#include <utility>

#include "services/services.hpp"

namespace usher::detail {

hub::hub(region& shared, neighbours tree, trace_writer* trace)
    : region_{shared},
      tree_{std::move(tree)},
      trace_{trace},
      objects_{shared, tree_.parent},
      slots_{shared, *this} {}

std::optional<reply> hub::serve(u32 handle, const request& asked, ticket from) {
  // No ref ever had such a handle, so it is garbage and not merely stale.
  if (handle >> handle_bits != 0 || asked.code > op::control) return reply{errc::protocol_error};
  if (handle == no_object) {
    if (asked.code != op::control || !is_host(asked.from)) return reply{errc::protocol_error};
    return control(channel_of(asked.from) - max_participants);
  }
  entry* object = objects_.find(handle);
  if (object == nullptr) return reply{errc::stale_ref};
  if (asked.code == op::verify) {
    if (object->ready) return reply{object->refusal.empty() ? errc::ok : errc::mismatch};
    object->awaiting_calls.push_back(from);
    return std::nullopt;
  }
  std::optional<reply> result;
  step(*object, [&](service& logic) { result = logic.handle(asked, from, out_); });
  return result;
}

bool hub::serve_all(u32 handle, op code, const cell_batch& cells) {
  const entry* object = objects_.find(handle);
  return object != nullptr && object->logic->handle_all(code, cells, out_);
}

errc hub::post(u32 handle, caller_id from, u32 index, u64 value) {
  entry* object = objects_.find(handle);
  if (object == nullptr) return errc::stale_ref;
  errc result = errc::ok;
  step(*object, [&](service& logic) { result = logic.post(from, index, value, out_); });
  return result;
}

void hub::withdraw(u32 handle, ticket waiting) {
  if (entry* object = objects_.find(handle)) {
    step(*object, [&](service& logic) { logic.withdraw(waiting, out_); });
  } else {
    slots_.deliver(waiting, {errc::stale_ref});
  }
}

void hub::answer(const entry& object, ticket to, reply with) {
  if ((to & remote_ticket) == 0) {
    slots_.deliver(to, with);
    return;
  }
  send(static_cast<u32>((to & ~remote_ticket) >> 44), {.what = letter::kind::reply,
                                                       .object = hash_text(object.name),
                                                       .number = to & low_bits(44),
                                                       .answered = with});
}

void hub::dispatch(const entry& object) {
  for (letter& sent : out_.letters) {
    sent.head.object = hash_text(object.name);
    send(sent.peer, sent.head, sent.body);
  }
  for (const outbox::late_reply& late : out_.replies) answer(object, late.to, late.answer);
  for (const trace_mark& mark : out_.marks) {
    trace_->add(mark, out_.time, object.shown(), mark.who == 0 ? "" : region_.name_of(mark.who));
  }
  out_.letters.clear();
  out_.replies.clear();
  out_.marks.clear();
}

void hub::part(caller_id who, bool failed) {
  for (const auto& [handle, object] : objects_.all()) {
    step(*object, [&](service& logic) { logic.part(who, failed, out_); });
  }
  if (tree_.parent) {
    send(*tree_.parent,
         {.what = letter::kind::gone, .number = failed ? 1U : 0U, .asked = {.from = who}});
  }
}

void hub::dismiss(u32 channel_index, failure cause, bool failed) {
  if (!slots_.refuse(channel_index, cause)) return;
  failed_[channel_index] = failed;
  // After an abort, a waiter should hear of that, and not of a holder that noticed it first.
  if (region_.abort_code() != errc::ok) return;
  hurry();
  part(slots_.caller(channel_index), failed);
}

void hub::fail(u32 channel_index, failure cause) { dismiss(channel_index, as_fault(cause), true); }

void hub::seat(u32 number) {
  region_.host.names.at(host_channel(number)).assign(region_.prefix(number) + "host");
  slots_.connect(host_channel(number));
}

void hub::unseat(u32 number, bool failed) {
  const auto remove = [&](u32 channel_index) {
    slots_.drain_ring(channel_index);
    dismiss(channel_index, {errc::aborted, no_object, 0}, failed);
    slots_.disconnect(channel_index);
    failed_.reset(channel_index);
  };
  for (u32 index = 0; index < max_participants; ++index) {
    std::optional<tenancy>& tenant = tenants_.at(index);
    if (!tenant || tenant->seat != number) continue;
    remove(index);
    add(&region_.host.workers, 0 - tenant->workers);
    tenant.reset();
  }
  remove(host_channel(number));

  std::vector<entry*> held;
  for (const auto& [handle, object] : objects_.all()) {
    if (std::exchange(object->opens.at(number), 0) != 0) held.push_back(object);
  }
  for (entry* object : held) objects_.remove_if_unused(*object);
}

bool hub::is_stuck() const {
  return std::ranges::any_of(objects_.all(),
                             [](const auto& e) { return e.second->logic->describe().stuck; });
}

snapshot hub::take_snapshot() const {
  snapshot state;
  for (const auto& [handle, object] : objects_.all()) {
    const object_kind kind = object->spec.kind;
    const bool indexed = kind == object_kind::mutex_array || kind == object_kind::atomic_array;
    const auto names = [&](const std::vector<occupancy::party>& parties) {
      std::vector<std::string> listed;
      listed.reserve(parties.size());
      for (const occupancy::party& party : parties) {
        listed.push_back(region_.name_of(party.who));
        if (indexed) listed.back() += "[" + std::to_string(party.index) + "]";
      }
      return listed;
    };
    const occupancy use = object->logic->describe();
    state.objects.push_back({object->shown(), std::string{to_string(kind)}, names(use.holders),
                             names(use.waiters), use.depth});
  }
  return state;
}

}  // namespace usher::detail
