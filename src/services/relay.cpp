#include "services/relay.hpp"

namespace usher::detail {

std::optional<reply> relay::handle(const request& asked, ticket from, outbox& out) {
  pending_[ask(asked, out)] = {asked, from};
  return std::nullopt;
}

errc relay::post(caller_id from, u32 index, u64 value, outbox& out) {
  if (value != 0) out.echo();
  out.letters.push_back(
      {parent_, {.what = letter::kind::post, .asked = {op::add, false, from, {index, value}}}});
  return errc::ok;
}

void relay::withdraw(ticket waiting, outbox& out) {
  for (const auto& [number, entry] : pending_) {
    if (entry.from == waiting) take_back(number, out);
  }
}

void relay::enrol(caller_id who, outbox& out) {
  out.letters.push_back({parent_, {.what = letter::kind::enrol, .asked = {.from = who}}});
}

void relay::receive(letter& arrived, outbox& out) {
  if (arrived.head.what != letter::kind::reply) return;
  const reply answer = arrived.head.answered;
  if (answer.code != errc::busy && answer.code != errc::timed_out) out.echo();
  if (const auto done = pending_.extract(arrived.head.number)) {
    out.answer(done.mapped().from, answer);
  } else {
    hear(arrived.head.number, answer, out);
  }
}

occupancy relay::describe() const {
  occupancy state;
  for (const auto& [number, entry] : pending_) {
    if (entry.asked.may_wait) state.waiters.push_back({entry.asked.from, entry.asked.with.index});
  }
  return state;
}

u64 relay::ask(const request& asked, outbox& out) {
  out.letters.push_back(
      {parent_, {.what = letter::kind::request, .number = ++last_number_, .asked = asked}});
  return last_number_;
}

void relay::take_back(u64 number, outbox& out) const {
  out.letters.push_back({parent_, {.what = letter::kind::withdraw, .number = number}});
}

}  // namespace usher::detail
