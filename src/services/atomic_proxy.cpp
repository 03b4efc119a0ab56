// Combines a machine's requests to an atomic or a work_range. For each element and operation, one
// batch is away at a time, and later requests gather for the next. A batch takes effect at one
// moment, at which every member has asked and none has been answered.
#include <map>
#include <utility>
#include <vector>

#include "services/relay.hpp"
#include "services/scalar.hpp"
#include "services/services.hpp"

namespace usher::detail {
namespace {

class atomic_proxy final : public relay {
 public:
  atomic_proxy(const object_spec& spec, u32 parent)
      : relay{parent}, type_{spec.type}, is_range_{spec.kind == object_kind::work_range} {}

  std::optional<reply> handle(const request& asked, ticket from, outbox& out) override {
    if (!combines(asked.code)) return relay::handle(asked, from, out);
    const key which{asked.with.index, asked.code};
    const auto [place, none_away] = gathering_.try_emplace(which);
    place->second.push_back({asked, from});
    if (none_away) send_next(which, out);
    return std::nullopt;
  }

  void hurry(outbox& out) override {
    const auto send_singly = [&](batch& members, std::size_t kept) {
      for (const open_request& one : std::span{members}.subspan(kept)) {
        relay::handle(one.asked, one.from, out);
      }
      members.resize(kept);
    };
    for (auto& [number, members] : away_) {
      if (members.front().asked.code == op::compare_exchange) send_singly(members, 1);
    }
    for (auto& [which, members] : gathering_) send_singly(members, 0);
  }

 private:
  using batch = std::vector<open_request>;
  using key = std::pair<u32, op>;

  [[nodiscard]] bool combines(op code) const {
    return is_range_ ? code == op::add : code >= op::load && code <= op::bit_xor;
  }

  [[nodiscard]] u64 fold(op code, u64 old, u64 operand) const {
    if (is_range_) return advance_range(old, operand);
    return with_scalar(type_, [&]<class T>(T) {
      return apply<T>(code, old & all_bits<T>, operand & all_bits<T>);
    });
  }

  void send_next(key which, outbox& out) {
    batch members = std::exchange(gathering_.at(which), {});
    if (members.empty()) {
      gathering_.erase(which);
      return;
    }
    request total = members.front().asked;
    if (total.code != op::compare_exchange) {
      for (const open_request& next : std::span{members}.subspan(1)) {
        total.with.value = fold(total.code, total.with.value, next.asked.with.value);
      }
    }
    away_.emplace(ask(total, out), std::move(members));
  }

  void hear(u64 number, reply answer, outbox& out) override {
    const auto done = away_.extract(number);
    if (!done) return;
    const batch& members = done.mapped();
    const key which{members.front().asked.with.index, members.front().asked.code};
    if (answer.code != errc::ok) {
      for (const open_request& one : members) out.answer(one.from, answer);
    } else if (which.second == op::compare_exchange) {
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

  /// Only the first compare-exchange of a batch travels. Any other fails if it would have just
  /// before or just after that one. Returns those that would not.
  batch judge(const batch& members, u64 before, outbox& out) const {
    const operands first = members.front().asked.with;
    const u64 after = first.value == before ? fold(op::exchange, before, first.second) : before;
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
  std::map<key, batch> gathering_;  // has an entry just while a batch is away
  std::map<u64, batch> away_;
};

}  // namespace

std::unique_ptr<service> make_atomic_proxy(const object_spec& spec, u32 parent) {
  return std::make_unique<atomic_proxy>(spec, parent);
}

}  // namespace usher::detail
