// A work_range: a counter that stops counting when a participant may have died with indices.
#include <map>
#include <set>
#include <utility>

#include <usher/work_range_ref.hpp>

#include "services/atomic_service.hpp"
#include "services/round_vote.hpp"

namespace usher::detail {
namespace {

class range_service final : public service {
 public:
  explicit range_service(const service_setup& setup) : size_{setup.spec.size} {}

  std::optional<reply> handle(const request& asked, reply_address /*from*/, effects& out) override {
    const auto code = asked.code.as<range_op>();
    const u64 value = asked.with.value;
    if (code != range_op::progress) ++out.changes;
    if (code == range_op::reset) {
      start_round(value);
      culprit_.reset();
      return reply{};
    }
    if (code == range_op::abandon) {
      culprit_ = culprit_.value_or(asked.from);
      return reply{};
    }
    if (culprit_) return reply{errc::peer_failed, *culprit_};
    switch (code) {
      case range_op::take:
        if (cancelled_) return reply{errc::ok, 0, cancel_mark};
        return reply{errc::ok, 0, std::exchange(next_, advance_range(next_, value))};
      case range_op::cancel:
        cancelled_ = next_ < size_;
        return reply{};
      case range_op::progress:
        return reply{errc::ok, 0, smaller(next_, size_)};
      case range_op::next_round:
        return vote_.ask(value, [this] { return next_round(); });
      case range_op::next_round_with_share: {
        const auto team = teams_.find(asked.from);
        if (team == teams_.end()) return reply{errc::protocol_error};
        vote_.ask(value, [this] { return next_round(); });
        return reply{errc::ok, 0, team->second.share.bits};
      }
      default:
        return reply{errc::protocol_error};
    }
  }

  errc post(caller_id from, u32 /*index*/, u64 threads, effects& /*out*/) override {
    if (threads == 0 || threads >> 32 != 0) return errc::protocol_error;
    teams_[from].threads = threads;
    return errc::ok;
  }

  void add_member(caller_id who, effects& /*out*/) override { members_.insert(who); }

  void on_caller_gone(caller_id who, bool failed, effects& /*out*/) override {
    teams_.erase(who);
    if (members_.erase(who) != 0 && failed && next_ != 0 && !culprit_) culprit_ = who;
  }

 private:
  struct team_record {
    u64 threads = 0;      // posted for the next meeting
    first_share share{};  // from the last
  };

  reply next_round() {
    const bool is_over = cancelled_ || next_ >= size_;
    if (is_over) start_round(0);
    u64 begin = next_;
    for (const auto& [who, team] : teams_) next_ = advance_range(next_, team.threads);
    for (auto& [who, team] : teams_) {
      team.share = first_share::of(begin, next_ >= size_, size_);
      begin = advance_range(begin, std::exchange(team.threads, 0));
    }
    return {errc::ok, 0, is_over ? 1U : 0U};
  }

  void start_round(u64 first) {
    next_ = first;
    cancelled_ = false;
  }

  u64 size_;
  u64 next_ = 0;
  bool cancelled_ = false;
  round_vote vote_;
  std::set<caller_id> members_;
  std::map<caller_id, team_record> teams_;
  std::optional<caller_id> culprit_;
};

}  // namespace

u64 advance_range(u64 next, u64 count) {
  constexpr u64 end_of_all = u64{1} << 63;
  return next < end_of_all ? next + smaller(count, end_of_all - next) : next;
}

extern const kind_descriptor work_range_kind{.name = "work_range",
                                             .largest_size = u64{1} << 63,
                                             .local_state = funnel_state,
                                             .make_service = construct<range_service>,
                                             .make_proxy = make_range_proxy,
                                             .tracks_members = true};

}  // namespace usher::detail
