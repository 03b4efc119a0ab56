// The thread that looks after a process's participants while the program does not call `wait`.
#include <thread>
#include <utility>

#include "runtime/runtime.hpp"

namespace usher::detail {
namespace {

using namespace std::chrono_literals;

constexpr u64 check_after = 200'000'000;

}  // namespace

void runtime::monitor() {
  const u64& heartbeat = shared().header.heartbeat;
  const u64& host_failure = host_->port_to(no_object).self->failed;
  u64 last_beat = load(&heartbeat);
  for (u64 silent_ticks = 0; stop_.sleep_for(100ms);) {
    const u64 beat = load(&heartbeat);
    silent_ticks = beat == std::exchange(last_beat, beat) ? silent_ticks + 1 : 0;
    confirm_silence(silent_ticks >= 2 || load(&host_failure) != 0);
    check_idle_participants();
    report_stopped_participants();
    connection_->free_discards();
  }
  confirm_silence(true);  // from here on, participants judge the heartbeat alone
}

void runtime::confirm_silence(bool silent) {
  const std::lock_guard steady{roster_mutex_};
  for (const auto& one : participants())
    store(&shared().wire(one->info().index).arbiter_silent, silent ? 1 : 0);
}

void runtime::report_stopped_participants() {
  const std::lock_guard steady{roster_mutex_};
  for (const auto& one : participants()) {
    const u64 cause = one->failure_word();
    if (cause == 0 || !one->is_idle() || one->stop_reported.exchange(true)) continue;
    try_control({.what = command::stopped, .participant = one->info().index, .number = cause});
  }
}

/// Fails a participant whose work has ended while it holds a lock.
void runtime::check_for_abandoned_lock(backend& who) {
  const u64 started = who.started();
  if (who.checked_at_start == started || !who.is_idle()) return;
  if ((load(&shared().host.holders) >> who.info().index & 1) == 0) {
    who.checked_at_start = started;
    return;
  }
  const std::lock_guard steady{roster_mutex_};
  if (who.is_detached()) return;
  const control_request asked{.what = command::find_hold, .participant = who.info().index};
  if (const u64 held = try_control(asked).value_or(no_object); held != no_object) {
    // The holder may be a kernel that was launched a moment ago and is about to be watched.
    os::sleep_for(50ms);
    if (try_control(asked) != held || who.started() != started) return;
    who.fail({errc::lock_abandoned, static_cast<u32>(held), 0});
  }
  who.checked_at_start = started;
}

/// Covers programs that are blocked on the lock themselves, and so never call `wait`.
void runtime::check_idle_participants() {
  const u64 time = now();
  for (const auto& one : participants()) {
    if (!one->is_idle() || one->checked_at_start == one->started()) {
      one->idle_since = 0;
    } else if (one->idle_since == 0) {
      one->idle_since = time;
    } else if (time - one->idle_since >= check_after) {
      check_for_abandoned_lock(*one);
    }
  }
}

}  // namespace usher::detail
