// A work_range: a counter that stops counting when a participant may have died with indices.
#include <set>

#include "services/services.hpp"

namespace usher::detail {
namespace {

class range_service final : public service {
 public:
  std::optional<reply> handle(const request& asked, ticket /*from*/, outbox& out) override {
    ++out.changes;
    if (asked.code == op::reset) {
      next_ = 0;
      culprit_.reset();
      return reply{};
    }
    if (asked.code != op::add) return reply{errc::protocol_error};
    if (culprit_) return reply{errc::peer_failed, *culprit_};
    const u64 first = next_;
    // Past the largest size it stays put, so that late callers cannot wrap it round.
    if (next_ < end_of_all) next_ += smaller(asked.with.value, end_of_all - next_);
    return reply{errc::ok, 0, first};
  }

  void enrol(caller_id who, outbox& /*out*/) override { members_.insert(who); }

  void part(caller_id who, bool failed, outbox& /*out*/) override {
    if (members_.erase(who) != 0 && failed && next_ != 0 && !culprit_) culprit_ = who;
  }

 private:
  static constexpr u64 end_of_all = u64{1} << 63;

  u64 next_ = 0;
  std::set<caller_id> members_;
  std::optional<caller_id> culprit_;
};

}  // namespace

std::unique_ptr<service> make_range_service() { return std::make_unique<range_service>(); }

}  // namespace usher::detail
