#include "services/barrier_line.hpp"

#include "support/bytes.hpp"

namespace usher::detail {

std::optional<reply> barrier_line::handle(const request& asked, ticket from, outbox& out) {
  if (asked.code == op::await) return await(asked, from, out);
  if (asked.code != op::arrive) return reply{errc::protocol_error};
  if (broken_) return broken_;
  request follow_up = asked;
  follow_up.with.value = first_ + line_.size();
  line_.push_back({{asked.from, asked.with.index, asked.with.value}, std::nullopt, true});
  ++out.changes;
  advance(out);
  return await(follow_up, from, out);
}

/// A caller that may not wait is told its arrival's number, to ask after it with.
std::optional<reply> barrier_line::await(const request& asked, ticket from, outbox& out) {
  const u64 number = asked.with.value;
  if (number - first_ < line_.size()) {
    if (broken_) return broken_;
    place& mine = line_[number - first_];
    if (mine.party.who != asked.from) return reply{errc::mismatch};
    mine.will_ask = !asked.may_wait;
    return asked.may_wait ? waiting_.admit(asked, from, out) : reply{errc::busy, 0, number};
  }
  const auto kept = kept_.find(number);
  if (kept == kept_.end() || kept->second.who != asked.from) return reply{errc::mismatch};
  return kept_.extract(kept).mapped().result;
}

void barrier_line::part(caller_id who, bool /*failed*/, outbox& out) {
  waiting_.part(who, out);
  for (place& one : line_) one.will_ask = one.will_ask && one.party.who != who;
  std::erase_if(kept_, [who](const auto& k) { return k.second.who == who; });
}

void barrier_line::welcome(u32 machine, outbox& out) {
  children_.insert(machine);
  if (!broken_) return;
  out.letters.push_back({machine, {.what = letter::kind::broken, .answered = *broken_}});
}

void barrier_line::receive(letter& arrived, outbox& out) {
  if (arrived.head.what != letter::kind::arrivals || broken_) return;
  out.letters.push_back({arrived.peer, {.what = letter::kind::noted}});
  for (byte_reader from{arrived.body}; !from.at_end();) {
    line_.push_back({from.read<arrival>(), arrived.peer});
  }
  ++out.changes;
  advance(out);
}

occupancy barrier_line::describe() const {
  occupancy state;
  for (const place& one : line_) state.holders.push_back({one.party.who});
  waiting_.list(state, false);
  return state;
}

void barrier_line::release(std::size_t count, reply result, outbox& out) {
  std::map<u32, u64> shares;
  for (std::size_t i = 0; i < count; ++i) {
    const place& leaving = line_.at(0);
    if (leaving.child) ++shares[*leaving.child];
    if (leaving.will_ask) kept_[first_ + i] = {leaving.party.who, result};
    line_.pop_front();
  }
  for (const auto& [child, share] : shares) {
    out.letters.push_back(
        {child, {.what = letter::kind::released, .number = share, .answered = result}});
  }
  waiting_.answer_if([&](const wait_line::entry& e) { return e.with.value - first_ < count; },
                     result, out);
  first_ += count;
  ++out.changes;
}

void barrier_line::break_with(reply cause, outbox& out) {
  if (broken_) return;
  broken_ = cause;
  waiting_.answer_all(cause, out);
  for (const u32 child : children_) {
    out.letters.push_back({child, {.what = letter::kind::broken, .answered = cause}});
  }
}

}  // namespace usher::detail
