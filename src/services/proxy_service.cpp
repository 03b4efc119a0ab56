// Passes requests up the tree of machines, and combines integer adds on the way.
#include <map>
#include <unordered_map>

#include "services/services.hpp"

namespace usher::detail {
namespace {

class proxy_service final : public service {
 public:
  proxy_service(const object_spec& spec, u32 parent)
      : parent_{parent},
        is_lock_{spec.kind == object_kind::mutex || spec.kind == object_kind::mutex_array},
        combines_{spec.kind == object_kind::work_range ||
                  (spec.kind == object_kind::atomic && spec.type < scalar::float32)},
        mask_{spec.kind == object_kind::atomic && spec.type < scalar::int64 ? low_bits(32)
                                                                            : ~u64{0}} {}

  std::optional<reply> handle(const request& asked, ticket from, outbox& out) override {
    if (combines_ && asked.code == op::add && asked.with.index == 0) {
      open_.push_back({asked, from});
      if (sent_.empty()) send_batch(out);
    } else {
      pending_[++last_number_] = {asked, from};
      send({.what = letter::kind::request, .number = last_number_, .asked = asked}, out);
    }
    return std::nullopt;
  }

  errc post(caller_id from, u32 index, u64 value, outbox& out) override {
    send({.what = letter::kind::post, .asked = {op::add, false, from, {index, value}}}, out);
    return errc::ok;
  }

  void withdraw(ticket waiting, outbox& out) override {
    for (const auto& [number, entry] : pending_) {
      if (entry.from == waiting) send({.what = letter::kind::withdraw, .number = number}, out);
    }
  }

  void enrol(caller_id who, outbox& out) override {
    send({.what = letter::kind::enrol, .asked = {.from = who}}, out);
  }

  void part(caller_id who, bool /*failed*/, outbox& /*out*/) override {
    locks_held_.erase(who);
    // Replies that are on their way must not count against the channel's next user.
    for (auto& [number, entry] : pending_) entry.orphaned |= entry.asked.from == who;
  }

  void receive(letter& arrived, outbox& out) override {
    if (arrived.head.what != letter::kind::reply) return;
    const reply answer = arrived.head.answered;
    if (answer.code != errc::busy && answer.code != errc::timed_out) ++out.changes;
    if (arrived.head.number == batch_number) {
      share_out(answer, out);
    } else if (const auto done = pending_.extract(arrived.head.number)) {
      const request& asked = done.mapped().asked;
      const bool counts = is_lock_ && !done.mapped().orphaned && asked.code != op::recover;
      if (counts && answer.code == errc::ok) {
        locks_held_[asked.from] += asked.code == op::acquire ? 1 : -1;
      }
      out.answer(done.mapped().from, answer);
    }
  }

  [[nodiscard]] bool is_held_by(caller_id who) const override {
    const auto found = locks_held_.find(who);
    return found != locks_held_.end() && found->second > 0 &&
           std::ranges::none_of(pending_,
                                [who](const auto& p) { return p.second.asked.from == who; });
  }

  [[nodiscard]] u32 grants_to(caller_id /*who*/) const override {
    return static_cast<u32>(last_number_);
  }

  /// Never stuck: only the object's own machine can tell a stall from work elsewhere.
  [[nodiscard]] occupancy describe() const override {
    occupancy state;
    for (const auto& [who, count] : locks_held_) {
      if (count > 0) state.holders.push_back({who});
    }
    for (const auto& [number, entry] : pending_) {
      if (entry.asked.may_wait) state.waiters.push_back({entry.asked.from, entry.asked.with.index});
    }
    return state;
  }

 private:
  struct forwarded {
    request asked;
    ticket from = 0;
    bool orphaned = false;
  };

  static constexpr u64 batch_number = 0;

  void send(const letter::fixed_part& head, outbox& out) const {
    out.letters.push_back({parent_, head});
  }

  /// One batch is away at a time, and later adds gather in the next.
  void send_batch(outbox& out) {
    sent_.swap(open_);
    request total = sent_.front().asked;
    total.with.value = 0;
    for (const forwarded& member : sent_) total.with.value += member.asked.with.value;
    send({.what = letter::kind::request, .number = batch_number, .asked = total}, out);
  }

  void share_out(reply answer, outbox& out) {
    for (const forwarded& member : sent_) {
      out.answer(member.from, answer);
      answer.value = (answer.value + member.asked.with.value) & mask_;
    }
    sent_.clear();
    if (!open_.empty()) send_batch(out);
  }

  u32 parent_;
  bool is_lock_;
  bool combines_;
  u64 mask_;
  u64 last_number_ = batch_number;
  std::map<u64, forwarded> pending_;
  std::vector<forwarded> open_;
  std::vector<forwarded> sent_;
  std::unordered_map<caller_id, i64> locks_held_;
};

}  // namespace

std::unique_ptr<service> make_proxy_service(const object_spec& spec, u32 parent) {
  return std::make_unique<proxy_service>(spec, parent);
}

}  // namespace usher::detail
