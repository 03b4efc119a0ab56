#include "engine/router.hpp"

namespace usher::detail {
namespace {

/// For a request whose answer nobody waits for. It is no slot's address and no machine's.
constexpr reply_address nowhere = ~reply_address{0};

}  // namespace

std::optional<reply> router::serve(u32 handle, const request& asked, reply_address from) {
  // No ref ever had such a handle, so it is garbage and not merely stale.
  if (handle >> handle_bits != 0 || handle == no_object) return reply{errc::protocol_error};
  directory_entry* object = objects_.find(handle);
  if (object == nullptr) return reply{errc::stale_ref};
  std::optional<reply> result;
  step(*object, [&](service& logic, effects& out) { result = logic.handle(asked, from, out); });
  return result;
}

bool router::serve_all(u32 handle, op code, const cell_batch& cells) {
  const directory_entry* object = objects_.find(handle);
  return object != nullptr && object->logic->handle_all(code, cells, out_);
}

bool router::serve_strip(u32 handle, strip_cells& cells) {
  const directory_entry* object = objects_.find(handle);
  return object != nullptr && object->logic->add_strip(cells, out_);
}

errc router::post(u32 handle, caller_id from, u32 index, u64 value) {
  directory_entry* object = objects_.find(handle);
  if (object == nullptr) return errc::stale_ref;
  errc result = errc::ok;
  step(*object,
       [&](service& logic, effects& out) { result = logic.post(from, index, value, out); });
  return result;
}

u32 router::post_all(u32 handle, const post_run& posts) {
  const directory_entry* object = objects_.find(handle);
  return object == nullptr ? 0 : object->logic->post_all(posts, out_);
}

void router::withdraw(u32 handle, reply_address waiting) {
  if (directory_entry* object = objects_.find(handle)) {
    step(*object, [&](service& logic, effects& out) { logic.withdraw(waiting, out); });
  } else {
    slots_.deliver(waiting, {errc::stale_ref});
  }
}

void router::undo(u32 handle, const request& granted) {
  const directory_entry* object = objects_.find(handle);
  if (object == nullptr || object->kind->inverse == nullptr) return;
  if (const std::optional<request> back = object->kind->inverse(granted))
    serve(handle, *back, nowhere);
}

const directory_entry* router::find_held_by(caller_id who) {
  if (out_.holds.at(channel_of(who)) == 0) return nullptr;
  for (const auto& [handle, object] : objects_.all()) {
    if (object->logic->is_held_by(who)) return object;
  }
  out_.set_holds(who, 0);  // what it held was destroyed, or taken from it
  show_holders();
  return nullptr;
}

void router::answer(const directory_entry& object, reply_address to, reply with) {
  if ((to & remote_address) == 0) {
    slots_.deliver(to, with);
  } else if (to != nowhere) {
    letters_.send_reply(to, object.key, with);
  }
}

void router::dispatch(const directory_entry& object) {
  for (letter& sent : out_.letters) {
    sent.head.object = object.key;
    letters_.send(sent.peer, sent.head, sent.body);
  }
  for (const effects::late_reply& late : out_.replies) answer(object, late.to, late.answer);
  for (const trace_record& record : out_.records) {
    trace_->add(record, out_.time, object.shown(),
                record.who == 0 ? "" : region_.name_of(record.who));
  }
  for (std::shared_ptr<void>& unwanted : out_.discards) discards_.add(std::move(unwanted));
  out_.discards.clear();
  out_.letters.clear();
  out_.replies.clear();
  out_.records.clear();
}

}  // namespace usher::detail
