// A lock, or an array of them. Requests are granted in order of arrival.
//
// When a participant fails, the thread that holds its lock may be another than the one that failed,
// and still at work. So the lock is dead at once, but can be recovered only once that participant
// has stopped.
#include <array>
#include <unordered_map>

#include "services/mutex_service.hpp"
#include "services/wait_list.hpp"

namespace usher::detail {
namespace {

class mutex_service final : public service {
 public:
  explicit mutex_service(const service_setup& setup) : size_{setup.spec.size} {}

  std::optional<reply> handle(const request& asked, reply_address from, effects& out) override {
    const u32 index = asked.with.index;
    if (index >= size_) return reply{errc::out_of_range};
    if (asked.code == lock_op::acquire) return acquire(asked, from, out);
    const auto found = locks_.find(index);
    if (asked.code == lock_op::recover) {
      if (found == locks_.end() || !found->second.dead) return reply{};
      if (found->second.holder_may_run) return reply{errc::busy};
      locks_.erase(found);
      return reply{};
    }
    if (asked.code != lock_op::release && asked.code != lock_op::abandon)
      return reply{errc::protocol_error};
    if (found == locks_.end() || !found->second.is_held_by(asked.from))
      return reply{errc::not_held};

    held_lock& lock = found->second;
    ++out.changes;
    out.trace(trace_record::kind::hold, lock.holder, index, lock.since);
    out.count_release(lock.holder);
    if (asked.code == lock_op::abandon) {
      lock.holder = culprit_of(asked);
      poison(lock, culprit_may_run(asked), out);
    } else if (lock.waiting.empty()) {
      locks_.erase(found);
    } else {
      lock.holder = lock.waiting.answer_first({}, out);
      count_grant(lock.holder, out);
      lock.since = out.time;
    }
    return reply{};
  }

  void withdraw(reply_address waiting, effects& out) override {
    for (auto& [index, lock] : locks_) lock.waiting.withdraw(waiting, out);
  }

  void on_caller_gone(caller_id who, bool /*failed*/, effects& out) override {
    for (auto& [index, lock] : locks_) {
      lock.waiting.drop_caller(who, out);
      if (lock.is_held_by(who)) poison(lock, true, out);
    }
  }

  void on_caller_stopped(caller_id who) override {
    for (auto& [index, lock] : locks_) {
      if (lock.dead && lock.holder == who) lock.holder_may_run = false;
    }
  }

  [[nodiscard]] bool is_held_by(caller_id who) const override {
    return std::ranges::any_of(locks_, [who](const auto& l) { return l.second.is_held_by(who); });
  }

  [[nodiscard]] u32 grants_to(caller_id who) const override { return grants_.at(channel_of(who)); }

  [[nodiscard]] occupancy describe() const override {
    occupancy state;
    for (const auto& [index, lock] : locks_) {
      state.holders.push_back({lock.holder, index});
      lock.waiting.list(state, true);
    }
    // A participant's other threads wait out of the arbiter's sight, so any holder may have some.
    state.stuck =
        std::ranges::any_of(locks_, [](const auto& l) { return l.second.holder_may_run; });
    return state;
  }

 private:
  struct held_lock {
    caller_id holder = 0;
    u64 since = 0;
    bool dead = false;
    bool holder_may_run = true;
    wait_list waiting{};

    [[nodiscard]] bool is_held_by(caller_id who) const { return !dead && holder == who; }
  };

  std::optional<reply> acquire(const request& asked, reply_address from, effects& out) {
    const auto [found, was_free] = locks_.try_emplace(asked.with.index);
    held_lock& lock = found->second;
    if (lock.dead) return reply{errc::owner_died, lock.holder};
    if (!was_free) return lock.waiting.admit(asked, from, out);
    lock.holder = asked.from;
    count_grant(lock.holder, out);
    lock.since = out.time;
    ++out.changes;
    return reply{};
  }

  void count_grant(caller_id who, effects& out) {
    ++grants_.at(channel_of(who));
    out.count_hold(who);
  }

  static void poison(held_lock& lock, bool holder_may_run, effects& out) {
    lock.dead = true;
    lock.holder_may_run = holder_may_run;
    lock.waiting.answer_all({errc::owner_died, lock.holder}, out);
  }

  u64 size_;
  std::array<u32, channel_numbers> grants_{};
  std::unordered_map<u32, held_lock> locks_;  // a free lock has no entry
};

}  // namespace

extern const kind_descriptor mutex_kind{.name = "mutex",
                                        .local_state = cohort_state,
                                        .make_service = construct<mutex_service>,
                                        .make_proxy = make_mutex_proxy,
                                        .inverse = release_for};

extern const kind_descriptor mutex_array_kind{.name = "mutex_array",
                                              .largest_size = u64{1} << 20,
                                              .local_state = cohort_state,
                                              .make_service = construct<mutex_service>,
                                              .make_proxy = make_mutex_proxy,
                                              .inverse = release_for,
                                              .is_array = true};

}  // namespace usher::detail
