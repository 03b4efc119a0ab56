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
    next_ = advance_range(next_, asked.with.value);
    return reply{errc::ok, 0, first};
  }

  void enrol(caller_id who, outbox& /*out*/) override { members_.insert(who); }

  void part(caller_id who, bool failed, outbox& /*out*/) override {
    if (members_.erase(who) != 0 && failed && next_ != 0 && !culprit_) culprit_ = who;
  }

 private:
  u64 next_ = 0;
  std::set<caller_id> members_;
  std::optional<caller_id> culprit_;
};

}  // namespace

u64 advance_range(u64 next, u64 count) {
  constexpr u64 end_of_all = u64{1} << 63;
  return next < end_of_all ? next + smaller(count, end_of_all - next) : next;
}

std::unique_ptr<service> make_range_service() { return std::make_unique<range_service>(); }

}  // namespace usher::detail
