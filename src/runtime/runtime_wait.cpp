// Waiting for launched work, and finding out what went wrong with it.
#include <algorithm>
#include <thread>

#include <usher/detail/call.hpp>
#include <usher/detail/post.hpp>

#include "runtime/runtime.hpp"
#include "support/backoff.hpp"

namespace usher::detail {
namespace {

using namespace std::chrono_literals;

constexpr u64 grace = 500'000'000;        // for the others to finish, once one has failed
constexpr u64 last_call = 1'000'000'000;  // for them to stop, once told to
constexpr u64 audit_after = 200'000'000;

/// A failure that only follows from another's.
bool is_consequence(errc code) {
  return code == errc::owner_died || code == errc::peer_failed || code == errc::aborted;
}

}  // namespace

/// Fails a participant whose work has ended while it holds a lock.
void runtime::audit(backend& who) {
  const u64 started = who.started();
  if (who.audited_at_start == started || !who.is_idle()) return;
  const control_request asked{.what = order::audit, .participant = who.facts().index};
  if (const u64 held = try_control(asked).value_or(no_object); held != no_object) {
    // The holder may be a kernel that was launched a moment ago and is about to be watched.
    std::this_thread::sleep_for(50ms);
    if (try_control(asked) != held || who.started() != started) return;
    who.fail({errc::lock_abandoned, static_cast<u32>(held), 0});
  }
  who.audited_at_start = started;
}

/// Covers programs that are blocked on the lock themselves, and so never call `wait`.
void runtime::audit_idle_participants() {
  const u64 time = now();
  for (backend* one : participants()) {
    if (!one->is_idle() || one->audited_at_start == one->started()) {
      one->idle_since = 0;
    } else if (one->idle_since == 0) {
      one->idle_since = time;
    } else if (time - one->idle_since >= audit_after) {
      audit(*one);
    }
  }
}

void runtime::await_work(std::span<backend* const> which) {
  backoff pace = patient_backoff();
  u64 stop_at = never;
  u64 give_up_at = never;
  for (;;) {
    bool busy = false;
    const backend* failed = nullptr;
    for (backend* one : which) {
      audit(*one);
      busy = busy || !one->is_idle();
      if (!one->reported && one->has_failed()) failed = one;
    }
    const u64 time = now();
    if (!busy || time >= give_up_at) return;
    if (const errc cause = check_health(host_->port_to(no_object)); cause != errc::ok) {
      // A dead arbiter has already taken most of the time allowed.
      give_up_at =
          std::min(give_up_at, time + (cause == errc::arbiter_dead ? last_call / 4 : last_call));
    }
    if (failed != nullptr && stop_at == never) stop_at = time + grace;
    if (failed != nullptr && time >= stop_at && give_up_at == never) {
      const failure cause{errc::peer_failed, no_object,
                          make_caller(shared().host.machine, failed->facts().index)};
      for (backend* one : which) {
        if (!one->is_idle()) one->fail(cause);
      }
      give_up_at = time + last_call;
    }
    pace.rest(time);
  }
}

/// A load follows the adds to an array that lives on another machine.
void runtime::flush_remote_adds() {
  std::vector<u32> arrays;
  if (shared().host.machine != 0) {
    const std::lock_guard lock{mutex_};
    for (const auto& [place, known] : objects_) {
      if (known.gathers_adds) arrays.push_back(known.handle);
    }
  }
  for (const u32 handle : arrays) call(host_->port_to(handle), op::load, {}, memory_order::relaxed);
}

void runtime::wait(std::span<backend* const> which) {
  await_work(which);
  flush_posts(host_->port_to(no_object));  // one host thread's may lie behind another's
  // A host thread's request makes the arbiter apply every post first, and judge it.
  try_control({.what = order::audit, .participant = host_->facts().index});
  for (backend* one : which) audit(*one);
  flush_remote_adds();

  std::optional<error> first;
  for (backend* one : which) {
    std::optional<error> cause = one->trouble();
    if (!cause || one->reported.exchange(true)) continue;
    if (!first || (is_consequence(first->code()) && !is_consequence(cause->code())))
      first = std::move(cause);
  }
  if (first) throw error{*first};
  require_running();
}

}  // namespace usher::detail
