// Takes a lock for a whole machine, and for those below it. The parent sees one caller, the
// machine's proxy. A grant is a turn: it serves the callers that were waiting when it came, and
// then goes back, so that no machine keeps the lock from the others.
#include <array>
#include <unordered_map>
#include <utility>
#include <vector>

#include "services/mutex_service.hpp"
#include "services/relay.hpp"
#include "services/wait_list.hpp"

namespace usher::detail {
namespace {

class mutex_proxy final : public relay {
 public:
  explicit mutex_proxy(const service_setup& setup)
      : relay{setup}, size_{setup.spec.size}, self_{proxy_caller(setup.machine)} {}

  std::optional<reply> handle(const request& asked, reply_address from, effects& out) override {
    const u32 index = asked.with.index;
    if (index >= size_) return reply{errc::out_of_range};
    if (asked.code == lock_op::acquire) return acquire(asked, from, out);
    if (asked.code == lock_op::recover) return relay::handle(asked, from, out);
    if (asked.code != lock_op::release && asked.code != lock_op::abandon)
      return reply{errc::protocol_error};
    const auto found = locks_.find(index);
    if (found == locks_.end() || found->second.holder != asked.from) return reply{errc::not_held};

    local_lock& lock = found->second;
    end_hold(index, lock, out);
    std::optional<reply> answer;
    if (asked.code == lock_op::release && lock.holds_left != 0 && !lock.waiting.empty()) {
      --lock.holds_left;
      begin_hold(lock, lock.waiting.answer_first({}, out), out);
      answer = reply{};
    } else {
      // The parent answers, so that once an unlock has returned, no machine finds the lock held.
      const u64 may_run = culprit_may_run(asked) ? 1 : 0;
      relay::handle({asked.code, false, self_, {index, may_run, culprit_of(asked)}}, from, out);
    }
    reconcile(index, out);
    return answer;
  }

  void withdraw(reply_address waiting, effects& out) override {
    for (auto& [index, lock] : locks_) lock.waiting.withdraw(waiting, out);
    reconcile_all(out);
  }

  void on_caller_gone(caller_id who, bool /*failed*/, effects& out) override {
    for (auto& [index, lock] : locks_) {
      lock.waiting.drop_caller(who, out);
      answer_tries(lock, [who](const attempt& a) { return a.who == who; }, {errc::aborted}, out);
      if (lock.holder != who) continue;
      end_hold(index, lock, out);
      ask({lock_op::abandon, false, self_, {index, 1, who}}, out);
    }
    reconcile_all(out);
  }

  [[nodiscard]] bool is_held_by(caller_id who) const override {
    return std::ranges::any_of(locks_, [who](const auto& l) { return l.second.holder == who; });
  }

  [[nodiscard]] u32 grants_to(caller_id who) const override { return grants_.at(channel_of(who)); }

  [[nodiscard]] occupancy describe() const override {
    occupancy state;
    for (const auto& [index, lock] : locks_) {
      if (lock.holder != 0) state.holders.push_back({lock.holder, index});
      lock.waiting.list(state, true);
    }
    state.stuck = false;
    return state;
  }

 private:
  /// A request that may not wait.
  struct attempt {
    reply_address from;
    caller_id who;
    u64 after;  // the last request that had gone to the parent when this one came
  };

  /// The machine holds the lock just while `holder` is set, and then `tries` is empty.
  struct local_lock {
    caller_id holder = 0;
    u64 since = 0;
    std::size_t holds_left = 0;
    wait_list waiting{};  // each entry's value is its `after`, as in an attempt
    std::vector<attempt> tries{};
    u64 wait_in_flight = 0;  // the numbers of the requests that speak for these two, or zero
    u64 try_in_flight = 0;
    bool withdrawn = false;
  };

  std::optional<reply> acquire(request asked, reply_address from, effects& out) {
    local_lock& lock = locks_[asked.with.index];
    if (asked.may_wait) {
      asked.with.value = last_asked();
      lock.waiting.admit(asked, from, out);
    } else if (lock.holder != 0) {
      return reply{errc::busy};
    } else {
      lock.tries.push_back({from, asked.from, last_asked()});
    }
    reconcile(asked.with.index, out);
    return std::nullopt;
  }

  void on_reply(u64 number, reply answer, effects& out) override {
    const auto done = index_of_.extract(number);
    if (!done) return;
    const u32 index = done.mapped();
    local_lock& lock = locks_.at(index);
    const bool was_try = number == lock.try_in_flight;
    (was_try ? lock.try_in_flight : lock.wait_in_flight) = 0;

    // A refusal may be out of date for a caller who came after the request had left.
    if (answer.code == errc::ok) {
      on_granted(index, lock, out);
    } else if (was_try) {
      answer_tries(lock, [number](const attempt& a) { return a.after < number; }, answer, out);
    } else if (answer.code != errc::timed_out) {
      lock.waiting.answer_if([number](const wait_list::entry& e) { return e.with.value < number; },
                             answer, out);
    }
    reconcile(index, out);
  }

  /// Whichever request won the grant, it goes to the caller with the best claim.
  void on_granted(u32 index, local_lock& lock, effects& out) {
    if (!lock.waiting.empty()) {
      begin_hold(lock, lock.waiting.answer_first({}, out), out);
    } else if (!lock.tries.empty()) {
      out.answer(lock.tries.front().from, {});
      begin_hold(lock, lock.tries.front().who, out);
      lock.tries.erase(lock.tries.begin());
    } else {
      ask({lock_op::release, false, self_, {index}}, out);
    }
    lock.holds_left = lock.waiting.size();
    answer_tries(lock, [](const attempt&) { return true; }, {errc::busy}, out);
  }

  /// Makes the requests that are away fit the callers who are here.
  void reconcile(u32 index, effects& out) {
    local_lock& lock = locks_.at(index);
    const auto send = [&](bool may_wait) {
      const u64 number = ask({lock_op::acquire, may_wait, self_, {index}}, out);
      index_of_[number] = index;
      return number;
    };
    if (lock.waiting.empty()) {
      if (lock.wait_in_flight != 0 && !std::exchange(lock.withdrawn, true)) {
        withdraw_request(lock.wait_in_flight, out);
      }
    } else if (lock.holder == 0 && lock.wait_in_flight == 0) {
      lock.wait_in_flight = send(true);
      lock.withdrawn = false;
    }
    if (!lock.tries.empty() && lock.try_in_flight == 0) lock.try_in_flight = send(false);
    if (lock.holder == 0 && lock.wait_in_flight == 0 && lock.try_in_flight == 0)
      locks_.erase(index);
  }

  void reconcile_all(effects& out) {
    // Reconciling a lock may erase it.
    for (auto next = locks_.begin(); next != locks_.end();) reconcile((next++)->first, out);
  }

  void begin_hold(local_lock& lock, caller_id who, effects& out) {
    out.count_hold(who);
    lock.holder = who;
    lock.since = out.time;
    ++grants_.at(channel_of(who));
  }

  static void end_hold(u32 index, local_lock& lock, effects& out) {
    out.count_release(lock.holder);
    ++out.changes;
    out.trace(trace_record::kind::hold, std::exchange(lock.holder, 0), index, lock.since);
  }

  template <class Predicate>
  static void answer_tries(local_lock& lock, Predicate chosen, reply with, effects& out) {
    for (const attempt& one : lock.tries) {
      if (chosen(one)) out.answer(one.from, with);
    }
    std::erase_if(lock.tries, chosen);
  }

  u64 size_;
  caller_id self_;
  std::array<u32, channel_numbers> grants_{};
  std::unordered_map<u32, local_lock> locks_;  // one that nobody here holds or wants has no entry
  std::unordered_map<u64, u32> index_of_;      // by the number of a request to acquire
};

}  // namespace

std::unique_ptr<service> make_mutex_proxy(const service_setup& setup) {
  return construct<mutex_proxy>(setup);
}

}  // namespace usher::detail
