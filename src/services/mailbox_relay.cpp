#include "services/mailbox_relay.hpp"

#include <algorithm>
#include <utility>

namespace usher::detail {
namespace {

u32 writer_of(mailbox_post flag) {
  return flag.what == mailbox_post::kind::freed ? flag.to : flag.from;
}

u32 reader_of(mailbox_post flag) {
  return flag.what == mailbox_post::kind::freed ? flag.from : flag.to;
}

letter announce_party(u32 machine, u32 party, caller_id who) {
  return {machine, {.what = mailbox_letter::party, .number = party, .asked = {.from = who}}};
}

}  // namespace

mailbox_relay::mailbox_relay(const service_setup& setup, mailbox_plan plan)
    : pipes_{setup.pinned + mailbox_status_bytes},
      plan_{plan},
      machine_{setup.machine},
      parties_(plan.shape.parties) {
  if (setup.parent) neighbours_.insert(*setup.parent);
}

bool mailbox_relay::add_party(u32 party, caller_id who, std::optional<u32> source, effects& out) {
  // A clash goes on too, so that it reaches the machine that can break the barrier for everyone.
  for (const u32 machine : neighbours_) {
    if (machine != source) out.letters.push_back(announce_party(machine, party, who));
  }
  party_record& record = parties_.at(party);
  if (record.who != 0) return record.who == who;
  record.who = who;
  record.neighbour = source;
  for (letter& held : std::exchange(record.waiting, {})) {
    // A reader on the writer's own machine has the flag already.
    const caller_id writer = holder_of(writer_of(unpack_mailbox_post(held.head.round)));
    if (source || machine_of(writer) != machine_) route(std::move(held), out);
  }
  return true;
}

void mailbox_relay::add_child(u32 machine, effects& out) {
  neighbours_.insert(machine);
  for (u32 party = 0; party < plan_.shape.parties; ++party) {
    if (holder_of(party) != 0)
      out.letters.push_back(announce_party(machine, party, holder_of(party)));
  }
}

std::byte* mailbox_relay::messages_of(mailbox_post what) const {
  return reinterpret_cast<std::byte*>(
      what.what == mailbox_post::kind::end
          ? plan_.front_between(pipes_, what.from, what.to)
          : pipe_between(pipes_, plan_.shape, what.from, what.to).messages(what.tray));
}

bool mailbox_relay::send(caller_id who, mailbox_post what, u64 flag, effects& out) {
  const bool is_end = what.what == mailbox_post::kind::end;
  const u32 count = what.what == mailbox_post::kind::ready
                        ? tray_head{static_cast<u32>(flag)}.count()
                    : is_end ? pipe_end{flag}.in_front()
                             : 0;
  if (what.what > mailbox_post::kind::end || std::max(what.from, what.to) >= plan_.shape.parties ||
      what.from == what.to || what.tray >= plan_.shape.trays() ||
      count > (is_end ? plan_.front_size : plan_.shape.per_tray()) ||
      holder_of(writer_of(what)) != who) {
    return false;
  }
  const party_record& reader = parties_.at(reader_of(what));
  if (reader.who != 0 && !reader.neighbour) return true;
  const std::byte* messages = messages_of(what);
  route({0,
         {.what = mailbox_letter::flag, .round = pack(what), .number = flag},
         {messages, messages + std::size_t{count} * plan_.shape.stride}},
        out);
  return true;
}

void mailbox_relay::route(letter moving, effects& out) {
  const mailbox_post what = unpack_mailbox_post(moving.head.round);
  party_record& reader = parties_.at(reader_of(what));
  if (reader.who == 0) {
    reader.waiting.push_back(std::move(moving));
  } else if (reader.neighbour) {
    moving.peer = *reader.neighbour;
    out.letters.push_back(std::move(moving));
  } else {
    const pipe_view pipe = pipe_between(pipes_, plan_.shape, what.from, what.to);
    std::ranges::copy(moving.body, messages_of(what));
    u64* const flag = what.what == mailbox_post::kind::ready   ? pipe.ready(what.tray)
                      : what.what == mailbox_post::kind::freed ? pipe.freed(what.tray)
                                                               : pipe.end();
    wire_store(flag, moving.head.number);
  }
}

}  // namespace usher::detail
