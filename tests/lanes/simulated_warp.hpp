// A warp made of threads, on which the library's lane-level algorithms run unchanged.
//
// Lanes run independently between collective calls, as they may on a GPU. Where a GPU would hang or
// return garbage, the warp throws `lane_misuse`.
#pragma once

#include <array>
#include <bit>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace lane_test {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

inline constexpr u32 warp_lanes = 32;
inline constexpr u32 all_lanes = ~0U;

constexpr bool has_lane(u32 mask, u32 lane) { return lane < warp_lanes && (mask >> lane & 1) != 0; }

template <class Visit>
void for_each_lane(u32 mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(static_cast<u32>(std::countr_zero(mask)));
}

struct lane_misuse : std::logic_error {
  using std::logic_error::logic_error;
};

/// One lane's part in a collective call.
struct collective {
  enum class kind : std::uint8_t { sync, ballot, match, shuffle };

  kind what{};
  u32 mask = 0;
  int line = 0;
  u64 value = 0;
  u32 source = 0;
};

class simulated_warp;

/// Stands in for the GPU's `usher::detail::lanes`.
struct lane_group {
  u32 mask;
  u32 own_lane;
  simulated_warp* warp;

  [[nodiscard]] u32 lane() const { return own_lane; }

  /// The lanes that took a branch together.
  [[nodiscard]] lane_group only(u32 members) const { return {members, own_lane, warp}; }

  void sync(int line = __builtin_LINE()) const { meet({collective::kind::sync, mask, line}); }

  [[nodiscard]] u32 ballot(bool flag, int line = __builtin_LINE()) const {
    return static_cast<u32>(meet({collective::kind::ballot, mask, line, flag ? 1U : 0U}));
  }

  [[nodiscard]] lane_group match(u64 key, int line = __builtin_LINE()) const {
    return only(static_cast<u32>(meet({collective::kind::match, mask, line, key})));
  }

  template <class Word>
  [[nodiscard]] Word shuffle(Word value, u32 from, int line = __builtin_LINE()) const {
    return static_cast<Word>(
        meet({collective::kind::shuffle, mask, line, static_cast<u64>(value), from}));
  }

  u64 meet(const collective& call) const;  // NOLINT(modernize-use-nodiscard): sync has no result
};

class simulated_warp {
 public:
  /// `release` frees lanes that wait in the library, once the others will never come.
  explicit simulated_warp(std::function<void()> release = [] {}) : release_{std::move(release)} {}

  /// Runs `body` on each lane of `mask`, and throws the first exception that ended one. Such a
  /// lane, like one outside `mask`, has exited: collective calls go on without it.
  void run(u32 mask, const std::function<void(lane_group)>& body) {
    exited_ = ~mask;
    std::vector<std::jthread> threads;
    for_each_lane(mask, [&](u32 lane) {
      threads.emplace_back([&, lane] { run_lane({mask, lane, this}, body); });
    });
    threads.clear();
    if (!misuse_.empty()) throw lane_misuse{misuse_};
    if (thrown_) std::rethrow_exception(thrown_);
  }

  u64 meet(u32 lane, const collective& call) {
    std::unique_lock lock{mutex_};
    if (!has_lane(call.mask, lane)) report("a lane is outside its own group", call);
    calls_.at(lane) = call;
    waiting_ |= 1U << lane;
    const u32 released = complete(call.mask);
    check_for_deadlock();
    if (released != 0) {
      lock.unlock();  // or each lane would wake only to wait for the mutex
      wake(released);
      lock.lock();
    }
    woken_.at(lane).wait(lock, [&] { return !has_lane(waiting_, lane) || !misuse_.empty(); });
    if (!misuse_.empty()) throw lane_misuse{misuse_};
    return results_.at(lane);
  }

 private:
  void run_lane(lane_group group, const std::function<void(lane_group)>& body) {
    std::exception_ptr thrown;
    try {
      body(group);
    } catch (...) {
      thrown = std::current_exception();
    }
    const std::lock_guard lock{mutex_};
    (thrown ? exited_ : returned_) |= 1U << group.lane();
    if (!thrown_) thrown_ = thrown;
    for_each_lane(waiting_, [&](u32 lane) { wake(complete(calls_.at(lane).mask)); });
    check_for_deadlock();
  }

  /// Carries out a group's call if all of its members are there, and returns them.
  u32 complete(u32 mask) {
    const u32 members = mask & ~exited_;
    bool together = (members & ~waiting_) == 0;
    if (together)
      for_each_lane(members, [&](u32 lane) { together &= calls_.at(lane).mask == mask; });
    if (!together) return 0;
    for_each_lane(members, [&](u32 lane) { results_.at(lane) = result(calls_.at(lane), members); });
    waiting_ &= ~members;
    return members;
  }

  u64 result(const collective& mine, u32 members) {
    const collective& first = calls_.at(static_cast<u32>(std::countr_zero(members)));
    if (mine.what != first.what || mine.line != first.line) {
      report("members make different collective calls", mine);
    }
    if (mine.what == collective::kind::sync) return 0;
    if (mine.what == collective::kind::shuffle) {
      if (has_lane(members, mine.source)) return calls_.at(mine.source).value;
      report("a shuffle reads a lane that is not a member", mine);
      return 0;
    }
    const u64 wanted = mine.what == collective::kind::ballot ? 1 : mine.value;
    u32 found = 0;
    for_each_lane(members, [&](u32 lane) {
      if (calls_.at(lane).value == wanted) found |= 1U << lane;
    });
    return found;
  }

  void check_for_deadlock() {
    if (waiting_ == 0 || (waiting_ | exited_ | returned_) != all_lanes) return;
    report("a member never makes the call",
           calls_.at(static_cast<u32>(std::countr_zero(waiting_))));
  }

  void report(const std::string& what, const collective& call) {
    if (!misuse_.empty()) return;
    misuse_ = what + " (at line " + std::to_string(call.line) + " of its file)";
    release_();
    wake(all_lanes);
  }

  void wake(u32 lanes) {
    for_each_lane(lanes, [this](u32 lane) { woken_.at(lane).notify_one(); });
  }

  std::function<void()> release_;
  std::mutex mutex_;
  std::array<std::condition_variable, warp_lanes> woken_;
  std::array<collective, warp_lanes> calls_{};
  std::array<u64, warp_lanes> results_{};
  u32 waiting_ = 0;
  u32 exited_ = 0;
  u32 returned_ = 0;
  std::string misuse_;
  std::exception_ptr thrown_;
};

inline u64 lane_group::meet(const collective& call) const { return warp->meet(own_lane, call); }

}  // namespace lane_test
