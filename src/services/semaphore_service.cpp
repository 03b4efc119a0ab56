// A counting semaphore. Permits go to waiting requests in order of arrival.
#include <map>

#include "services/services.hpp"
#include "services/wait_line.hpp"

namespace usher::detail {
namespace {

class semaphore_service final : public service {
 public:
  explicit semaphore_service(u64 permits) : permits_{permits} {}

  std::optional<reply> handle(const request& asked, ticket from, outbox& out) override {
    if (asked.code == op::release) return release(asked, out);
    if (asked.code != op::acquire) return reply{errc::protocol_error};
    if (permits_ == 0) {
      return culprit_ ? reply{errc::peer_failed, *culprit_} : waiting_.admit(asked, from, out);
    }
    grant(asked.from, out);
    return reply{};
  }

  void withdraw(ticket waiting, outbox& out) override { waiting_.withdraw(waiting, out); }

  void part(caller_id who, bool failed, outbox& out) override {
    waiting_.part(who, out);
    const auto account = held_.extract(who);
    if (!failed || !account || account.mapped() <= 0) return;
    // Its permits will never come back, so a wait could last for ever.
    culprit_ = who;
    waiting_.answer_all({errc::peer_failed, who}, out);
  }

  [[nodiscard]] occupancy describe() const override {
    occupancy state;
    for (const auto& [who, count] : held_) {
      if (count > 0) state.holders.push_back({who});
    }
    waiting_.list(state, false);
    state.depth = permits_;
    return state;
  }

 private:
  void grant(caller_id who, outbox& out) {
    --permits_;
    ++held_[who];
    ++out.changes;
  }

  reply release(const request& asked, outbox& out) {
    if (asked.with.value > low_bits(32) - permits_) return {errc::invalid_argument};
    permits_ += asked.with.value;
    i64& held = held_[asked.from];
    held = larger<i64>(held - static_cast<i64>(asked.with.value), 0);
    ++out.changes;
    while (permits_ != 0 && !waiting_.empty()) grant(waiting_.answer_first({}, out), out);
    return {};
  }

  u64 permits_;
  std::map<caller_id, i64> held_;  // acquired and not released
  std::optional<caller_id> culprit_;
  wait_line waiting_;
};

}  // namespace

std::unique_ptr<service> make_semaphore_service(const object_spec& spec) {
  return std::make_unique<semaphore_service>(spec.initial);
}

}  // namespace usher::detail
