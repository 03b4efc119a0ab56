// A reusable barrier, which can reduce a value.
#include <set>

#include "services/scalar.hpp"
#include "services/services.hpp"
#include "services/wait_line.hpp"

namespace usher::detail {
namespace {

/// Folds in the order of the values' bits, which depends on neither arrival nor attachment.
u64 reduce(u32 kind, std::vector<u64>& values) {
  std::ranges::sort(values);
  return with_scalar(static_cast<scalar>(kind & 0xff), [&]<class T>(T) {
    u64 result = values.front();
    for (const u64 value : std::span{values}.subspan(1)) {
      result = apply<T>(static_cast<op>(kind >> 8), result, value);
    }
    return result;
  });
}

class barrier_service final : public service {
 public:
  explicit barrier_service(u64 parties) : parties_{parties} {}

  std::optional<reply> handle(const request& asked, ticket from, outbox& out) override {
    if (asked.code == op::await) return await(asked, from, out);
    if (asked.code != op::arrive) return reply{errc::protocol_error};
    if (!values_.empty() && asked.with.index != kind_) break_with({errc::mismatch}, out);
    if (broken_) return broken_;

    ++out.changes;
    kind_ = asked.with.index;
    values_.push_back(asked.with.value);
    arrived_.push_back({asked.from});
    if (values_.size() < parties_) {
      return asked.may_wait ? waiting_.admit(asked, from, out) : reply{errc::busy, 0, phase_};
    }
    last_ = {errc::ok, 0, kind_ == 0 ? 0 : reduce(kind_, values_)};
    values_.clear();
    arrived_.clear();
    ++phase_;
    waiting_.answer_all(last_, out);
    return last_;
  }

  void withdraw(ticket waiting, outbox& out) override { waiting_.withdraw(waiting, out); }
  void enrol(caller_id who, outbox& /*out*/) override { members_.insert(who); }

  void part(caller_id who, bool failed, outbox& out) override {
    if (members_.erase(who) != 0 && failed) break_with({errc::peer_failed, who}, out);
    waiting_.part(who, out);
  }

  [[nodiscard]] occupancy describe() const override {
    occupancy state;
    state.holders = arrived_;
    waiting_.list(state, false);
    state.depth = values_.empty() ? 0 : parties_ - values_.size();
    return state;
  }

 private:
  std::optional<reply> await(const request& asked, ticket from, outbox& out) {
    const u32 phases_since = phase_ - static_cast<u32>(asked.with.value);
    if (phases_since == 0) return broken_ ? broken_ : waiting_.admit(asked, from, out);
    // Two phases can pass without a party only if more threads arrive than there are parties.
    return phases_since == 1 || kind_ == 0 ? last_ : reply{errc::mismatch};
  }

  void break_with(reply cause, outbox& out) {
    if (!broken_) broken_ = cause;
    waiting_.answer_all(cause, out);
  }

  u64 parties_;
  u32 phase_ = 0U - 4;  // just below its wrap point, so that every run crosses it
  u32 kind_ = 0;
  std::vector<u64> values_;
  std::vector<occupancy::party> arrived_;
  reply last_;
  std::optional<reply> broken_;
  std::set<caller_id> members_;
  wait_line waiting_;
};

}  // namespace

std::unique_ptr<service> make_barrier_service(const object_spec& spec) {
  return std::make_unique<barrier_service>(spec.size);
}

}  // namespace usher::detail
