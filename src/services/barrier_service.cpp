// A reusable barrier, which can reduce a value, on the machine that decides its phases.
#include <set>

#include "services/barrier_line.hpp"
#include "services/scalar.hpp"
#include "services/services.hpp"

namespace usher::detail {
namespace {

class barrier_service final : public barrier_line {
 public:
  explicit barrier_service(u64 parties) : parties_{parties} {}

  void enrol(caller_id who, outbox& /*out*/) override { members_.insert(who); }

  void part(caller_id who, bool failed, outbox& out) override {
    if (members_.erase(who) != 0 && failed) break_with({errc::peer_failed, who}, out);
    barrier_line::part(who, failed, out);
  }

  [[nodiscard]] occupancy describe() const override {
    occupancy state = barrier_line::describe();
    for (const place& one : in_line()) {
      if (!one.child || is_broken() || !members_.contains(one.party.who)) continue;
      state.waiters.push_back({one.party.who});
      state.stuck = true;
    }
    state.depth = counted_ == 0 ? 0 : parties_ - counted_;
    return state;
  }

 private:
  void advance(outbox& out) override {
    while (!is_broken() && counted_ < in_line().size()) {
      if (in_line()[counted_].party.kind != in_line().front().party.kind) {
        break_with({errc::mismatch}, out);
      } else if (++counted_ == parties_) {
        release(parties_, {errc::ok, 0, reduce()}, out);
        counted_ = 0;
      }
    }
  }

  /// Folds in the order of the values' bits, which depends on neither arrival nor attachment.
  [[nodiscard]] u64 reduce() const {
    const u32 kind = in_line().front().party.kind;
    if (kind == 0) return 0;
    std::vector<u64> values(parties_);
    for (std::size_t i = 0; i < parties_; ++i) values[i] = in_line()[i].party.value;
    std::ranges::sort(values);
    return with_scalar(static_cast<scalar>(kind & 0xff), [&]<class T>(T) {
      u64 result = values.front();
      for (const u64 value : std::span{values}.subspan(1)) {
        result = apply<T>(static_cast<op>(kind >> 8), result, value);
      }
      return result;
    });
  }

  u64 parties_;
  u64 counted_ = 0;  // arrivals at the front of the line that agree on this phase's kind
  std::set<caller_id> members_;
};

}  // namespace

std::unique_ptr<service> make_barrier_service(const object_spec& spec) {
  return std::make_unique<barrier_service>(spec.size);
}

}  // namespace usher::detail
