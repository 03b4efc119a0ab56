// Waiting for launched work, and finding out what went wrong with it.
#include <algorithm>
#include <utility>

#include <usher/detail/call.hpp>

#include "runtime/runtime.hpp"
#include "support/backoff.hpp"

namespace usher::detail {
namespace {

/// Orders failures from the likeliest root cause down. An exception that came after its participant
/// had heard of another's failure may be that failure's cause, or only a reaction to it.
int distance_from_root(const backend& who, const error& cause) {
  if (is_consequence(cause.code())) return 2;
  return who.has_replaced_cause() ? 1 : 0;
}

/// Whether a participant has a post or a failure that the arbiter may not have seen.
bool has_news(const backend& who) {
  const channel& wire = who.owner().shared().wire(who.info().index);
  // The count first: the arbiter refuses the sender of a bad post before it moves this on.
  const u32 next = ring_start + static_cast<u32>(wire_load(&wire.ring_taken));
  return has_tag(wire_load(&wire.ring[next % ring_lines]), ring_tag(next)) || who.has_failed();
}

/// Only in the arbiter's own process is the heartbeat sure to be a time on the caller's clock.
bool has_fresh_heartbeat(const region_header& header) {
  const u64 beat = load(&header.heartbeat);
  return now() - beat < header.heartbeat_limit;
}

}  // namespace

/// Returns false if it gave up on work that would not stop.
bool runtime::await_work(const backend_list& which) {
  // A yield can take microseconds, which a short kernel would feel. CPU threads may need the core.
  const bool spins = std::ranges::all_of(which, &backend::is_gpu);
  backoff pace = patient_backoff(std::chrono::microseconds{spins ? 30 : 0});
  u64 stop_at = never;
  u64 give_up_at = never;
  for (;;) {
    if (have_ended(which)) return true;
    const backend* failed = nullptr;
    for (const auto& one : which) {
      check_for_abandoned_lock(*one);
      if (one->has_failed() && !one->reported) failed = one.get();
    }
    const u64 time = now();
    if (time >= give_up_at) return false;
    if (const errc cause = check_health(host_->port_to(no_object)); cause != errc::ok) {
      // A dead arbiter has already taken most of the time allowed.
      give_up_at =
          std::min(give_up_at, time + (cause == errc::arbiter_dead ? stop_limit / 4 : stop_limit));
    }
    if (failed != nullptr && stop_at == never) stop_at = time + grace;
    if (failed != nullptr && time >= stop_at && give_up_at == never) {
      const failure cause{errc::peer_failed, no_object,
                          make_caller(shared().host.machine, failed->info().index)};
      for (const auto& one : which) {
        if (!one->is_idle()) one->fail(cause);
      }
      give_up_at = time + stop_limit;
    }
    pace.rest(time);
  }
}

/// The arbiter sees what their work has done, and whoever left a lock held fails. With nothing to
/// see, it gets a trip only if it may be dead.
void runtime::catch_up_with(const backend_list& which) {
  if (may_have_posted_updates_) {
    try_control({.what = command::sync});
  } else if (connection_->process_index() != 0 || !has_fresh_heartbeat(shared().header) ||
             std::ranges::any_of(which, [](const auto& one) { return has_news(*one); })) {
    try_control({.what = command::catch_up});
  }
  for (const auto& one : which) check_for_abandoned_lock(*one);
}

void runtime::flush_remote_posts() {
  if (shared().host.machine == 0) return;
  std::vector<std::pair<u32, op>> requests;
  {
    const std::lock_guard lock{mutex_};
    for (const auto& [index, known] : objects_) {
      if (known.follows_posts) requests.emplace_back(known.handle, *known.follows_posts);
    }
  }
  for (const auto& [handle, code] : requests)
    call(host_->port_to(handle), code, {}, memory_order::relaxed);
}

void runtime::add_wait_listener(std::weak_ptr<wait_listener> listener) {
  const std::lock_guard lock{mutex_};
  std::erase_if(wait_listeners_, [](const auto& one) { return one.expired(); });
  wait_listeners_.push_back(std::move(listener));
}

void runtime::adopt_wait_listener(std::shared_ptr<wait_listener> listener) {
  const std::lock_guard lock{mutex_};
  if (!shut_) adopted_listeners_.push_back(std::move(listener));
}

void runtime::release_adopted_listeners() {
  std::unique_lock lock{mutex_};
  const std::vector<std::shared_ptr<wait_listener>> adopted = std::exchange(adopted_listeners_, {});
  lock.unlock();
  for (const auto& one : adopted) {
    if (!one->after_wait(participants())) adopt_wait_listener(one);
  }
}

std::vector<std::shared_ptr<wait_listener>> runtime::live_listeners() const {
  std::vector<std::shared_ptr<wait_listener>> live;
  const std::lock_guard lock{mutex_};
  live.reserve(wait_listeners_.size());
  for (const auto& one : wait_listeners_) {
    if (std::shared_ptr<wait_listener> held = one.lock()) live.push_back(std::move(held));
  }
  return live;
}

bool runtime::call_wait_listeners(const backend_list& which) {
  bool all_done = true;
  for (const auto& one : live_listeners()) all_done &= one->after_wait(which);
  return all_done;
}

void runtime::wait(const backend_list& which) {
  require_own_process();
  for (bool done = false; !done;) {
    const bool has_ended = await_work(which);
    catch_up_with(which);
    flush_remote_posts();
    done = call_wait_listeners(which) || !has_ended;
  }
  release_adopted_listeners();

  std::optional<error> first;
  int nearest = 0;
  for (const auto& one : which) {
    std::optional<error> cause = one->trouble();
    if (!cause || one->reported.exchange(true)) continue;
    const int distance = distance_from_root(*one, *cause);
    if (first && distance >= nearest) continue;
    first = std::move(cause);
    nearest = distance;
  }
  if (first) throw error{*first};
  require_running();
}

}  // namespace usher::detail
