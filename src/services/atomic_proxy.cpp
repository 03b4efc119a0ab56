// Combines a machine's requests to an atomic or a work_range. For each element and operation, one
// batch is in flight to the parent at a time, and later requests gather for the next. A batch takes
// effect at one moment, at which every member has asked and none has been answered. So its members
// may be given any order, and get the order in which they came.
#include <map>
#include <utility>
#include <vector>

#include "services/atomic_service.hpp"
#include "services/relay.hpp"
#include "services/scalar.hpp"

namespace usher::detail {
namespace {

class atomic_proxy final : public relay {
 public:
  atomic_proxy(const service_setup& setup, bool is_range)
      : relay{setup}, type_{setup.spec.type}, is_range_{is_range} {}

  std::optional<reply> handle(const request& sent, reply_address from, effects& out) override {
    const request asked = with_whole_operands(sent);
    const key which = key_of(asked);
    if (!combines(which.second)) return relay::handle(asked, from, out);
    const auto [found, none_in_flight] = gathering_.try_emplace(which);
    found->second.push_back({asked, from});
    if (none_in_flight) send_next(which, out);
    return std::nullopt;
  }

  void flush_batches(effects& out) override {
    const auto send_singly = [&](batch& members, std::size_t kept) {
      for (const open_request& one : std::span{members}.subspan(kept)) {
        relay::handle(one.asked, one.from, out);
      }
      members.resize(kept);
    };
    for (auto& [number, members] : in_flight_) {
      if (members.front().asked.code == atomic_op::compare_exchange) send_singly(members, 1);
    }
    for (auto& [which, members] : gathering_) send_singly(members, 0);
  }

 private:
  using batch = std::vector<open_request>;
  using key = std::pair<u32, atomic_op>;

  static key key_of(const request& asked) { return {asked.with.index, asked.code.as<atomic_op>()}; }

  [[nodiscard]] bool combines(atomic_op code) const {
    if (is_range_) return code == atomic_op::add;
    return code <= atomic_op::bit_xor || code == atomic_op::compare_exchange;
  }

  [[nodiscard]] u64 fold(atomic_op code, u64 old, u64 operand) const {
    if (is_range_) return advance_range(old, operand);
    return with_scalar(type_, [&]<class T>(T) {
      return apply<T>(code, old & all_bits<T>, operand & all_bits<T>);
    });
  }

  void send_next(key which, effects& out) {
    batch members = std::exchange(gathering_.at(which), {});
    if (members.empty()) {
      gathering_.erase(which);
      return;
    }
    request total = members.front().asked;
    if (total.code != atomic_op::compare_exchange) {
      for (const open_request& next : std::span{members}.subspan(1)) {
        total.with.value = fold(which.second, total.with.value, next.asked.with.value);
      }
    }
    in_flight_.emplace(ask(total, out), std::move(members));
  }

  void on_reply(u64 number, reply answer, effects& out) override {
    const auto done = in_flight_.extract(number);
    if (!done) return;
    const batch& members = done.mapped();
    const key which = key_of(members.front().asked);
    if (answer.code != errc::ok) {
      for (const open_request& one : members) out.answer(one.from, answer);
    } else if (which.second == atomic_op::compare_exchange) {
      const batch undecided = judge(members, answer.value, out);
      batch& next = gathering_.at(which);
      next.insert(next.begin(), undecided.begin(), undecided.end());
    } else {
      for (const open_request& one : members) {
        out.answer(one.from, answer);
        answer.value = fold(which.second, answer.value, one.asked.with.value);
      }
    }
    send_next(which, out);
  }

  /// Answers a batch of compare-exchanges, of which only the first was sent. That one shows two
  /// values that the atomic had: just before it, and just after. Another member fails if either is
  /// not what it expects, as if it had run at that moment. Returns the remaining members, which
  /// must be sent again.
  batch judge(const batch& members, u64 before, effects& out) const {
    const operands first = members.front().asked.with;
    const u64 after =
        first.value == before ? fold(atomic_op::exchange, before, first.second) : before;
    out.answer(members.front().from, {errc::ok, 0, before});
    batch undecided;
    for (const open_request& one : std::span{members}.subspan(1)) {
      const u64 expected = one.asked.with.value;
      const u64 seen = expected != after ? after : before;
      if (seen == expected) {
        undecided.push_back(one);
      } else {
        out.answer(one.from, {errc::ok, 0, seen});
      }
    }
    return undecided;
  }

  scalar type_;
  bool is_range_;
  std::map<key, batch> gathering_;  // has an entry just while a batch is in flight
  std::map<u64, batch> in_flight_;
};

}  // namespace

std::unique_ptr<service> make_atomic_proxy(const service_setup& setup) {
  return std::make_unique<atomic_proxy>(setup, false);
}

std::unique_ptr<service> make_range_proxy(const service_setup& setup) {
  return std::make_unique<atomic_proxy>(setup, true);
}

}  // namespace usher::detail
