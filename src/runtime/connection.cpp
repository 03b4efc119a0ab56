#include "runtime/connection.hpp"

#include <algorithm>
#include <cctype>
#include <thread>

#include "support/backoff.hpp"

namespace usher::detail {
namespace {

using namespace std::chrono_literals;

void require_option(bool holds, const char* rule) {
  if (!holds) throw error{errc::invalid_argument, rule};
}

void check_options(const arbiter_options& options) {
  constexpr u64 most_bytes = u64{1} << 40;
  constexpr std::chrono::hours longest{24 * 365};
  require_option(options.pinned_bytes <= most_bytes, "pinned_bytes may be at most 2^40");
  require_option(options.local_bytes >= (1U << 20) && options.local_bytes <= most_bytes,
                 "local_bytes must be from 2^20 to 2^40");
  const auto in_range = [longest](auto time) { return time.count() >= 0 && time <= longest; };
  require_option(in_range(options.spin_time) && in_range(options.yield_time) &&
                     in_range(options.longest_sleep) && in_range(options.heartbeat_limit) &&
                     in_range(options.stall_limit) && in_range(options.team_limit) &&
                     in_range(options.join_limit),
                 "each time in arbiter_options must be from zero to a year");
  require_option(
      options.heartbeat_limit >= 4 * options.longest_sleep && options.heartbeat_limit >= 10ms,
      "heartbeat_limit must be at least 10 ms, and four times longest_sleep");
}

void check_name(const std::string& name) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (name.empty() || name.size() > 64 || !std::ranges::all_of(name, allowed)) {
    throw error{
        errc::invalid_argument,
        "an arbiter's name is 1 to 64 letters, digits, '-', '_' or '.', not '" + name + "'"};
  }
}

}  // namespace

arbiter_connection::arbiter_connection(const std::optional<std::string>& name,
                                       const arbiter_options& options,
                                       const tree_position& position) {
  check_options(options);
  const u64 size = round_up(heap_offset + options.pinned_bytes, u64{2} << 20);
  if (name) {
    check_name(*name);
    file_ = os::shared_file::create(*name, size);
    memory_ = file_->map();
  } else {
    memory_ = os::mapping{size, true};
  }
  region& all = shared();
  all.host.version = protocol_version;
  all.host.bytes = heap_offset + round_up(options.pinned_bytes);
  all.header.heartbeat_limit = nanoseconds_in(options.heartbeat_limit);
  all.host.machine = position.machine;
  all.host.machines = position.machines;
  all.host.shared = name ? 1 : 0;
  all.host.team_limit = nanoseconds_in(options.team_limit);
  all.set_process_state(0, process_state::active);
  arbiter_ = std::make_unique<arbiter_thread>(all, options, position.tree, discards_);
  if (name) process_monitor_ = {"usher-processes", [this] { monitor_processes(); }};
  store(&all.host.magic, protocol_magic);  // pairs with the load in try_join
}

arbiter_connection::arbiter_connection(const std::string& name, const arbiter_options& options) {
  check_options(options);
  check_name(name);
  const u64 deadline = now() + nanoseconds_in(options.join_limit);
  while (!try_join(name, deadline)) {
    if (now() >= deadline) {
      throw error{errc::timed_out, "no arbiter named '" + name + "' took this process in within " +
                                       std::to_string(options.join_limit.count()) + " ms"};
    }
    os::sleep_for(2ms);
  }
  process_monitor_ = {"usher-processes", [this] { watch_creator(); }};
}

arbiter_connection::~arbiter_connection() { leave(); }

bool arbiter_connection::try_join(const std::string& name, u64 deadline) {
  // The mapping keeps the file's locks too, so both go before the next attempt.
  memory_ = {};
  file_ = os::shared_file::open(name);
  if (!file_) return false;
  memory_ = file_->map();
  if (bytes() < 2 * sizeof(u64)) return false;
  region& all = shared();
  const u64 magic = load(&all.host.magic);
  if (magic == 0) return false;
  if (magic != protocol_magic || all.host.version != protocol_version) {
    throw error{errc::mismatch, "the arbiter '" + name + "' speaks protocol version " +
                                    std::to_string(all.host.version) + ", and this process " +
                                    std::to_string(protocol_version)};
  }
  if (bytes() < heap_offset || bytes() < all.host.bytes || all.abort_code() != errc::ok)
    return false;

  // The lock comes first: the creator takes an index whose lock is free for a dead process's.
  for (process_ = 1;; ++process_) {
    if (process_ == max_processes)
      throw error{errc::out_of_memory, "an arbiter serves at most 64 processes"};
    if (all.process_state_of(process_) != process_state::free || !file_->try_lock(process_))
      continue;
    if (all.process_state_of(process_) == process_state::free) break;
    file_->unlock(process_);
  }
  all.set_process_state(process_, process_state::joining);
  // Having found a live arbiter, it gives the creator a moment even if the limit is zero.
  deadline = std::max(deadline, now() + nanoseconds_in(1s));
  while (all.process_state_of(process_) != process_state::active) {
    if (now() >= deadline || all.abort_code() != errc::ok || !file_->is_locked_by_another(0))
      return false;
    os::sleep_for(200us);
  }
  return true;
}

/// Admits and dismisses processes. It asks the system who is alive, which the arbiter must not.
void arbiter_connection::monitor_processes() {
  while (stop_.sleep_for(10ms)) {
    try {
      for (u32 number = 1; number < max_processes; ++number) check_process(number);
      discards_.free_all();  // the runtime's monitor ends before the other processes have left
    } catch (const std::exception& trouble) {
      shared().abort(errc::system_error, trouble.what());
    }
  }
}

void arbiter_connection::check_process(u32 number) {
  std::atomic<bool>& pending = change_pending_.at(number);
  bool& admitted = admitted_.at(number);
  if (pending || !file_ || (!admitted && shared().process_state_of(number) == process_state::free))
    return;
  const bool alive = file_->is_locked_by_another(number);
  // Read after the lock, since a process that leaves says so before it lets go.
  const process_state state = shared().process_state_of(number);
  const bool arrives = !admitted && alive && state == process_state::joining;
  const bool goes = !alive || state == process_state::leaving;
  if (!arrives && !goes) return;
  pending = true;
  arbiter_->submit([this, number, arrives, state, was_admitted = admitted](arbiter_core& core) {
    if (arrives) core.members.add_process(number);
    if (was_admitted) core.members.remove_process(number, state != process_state::leaving);
    shared().set_process_state(number, arrives ? process_state::active : process_state::free);
    change_pending_.at(number) = false;
  });
  admitted = arrives;
}

/// The system knows of a death at once, long before the heartbeat's limit has passed.
void arbiter_connection::watch_creator() {
  while (stop_.sleep_for(10ms)) {
    if (!file_ || file_->is_locked_by_another(0)) continue;
    // A creator that leaves in order has aborted the run first, and that cause stands.
    shared().abort(errc::arbiter_dead, "its process has ended");
    return;
  }
}

void arbiter_connection::remove_name() {
  if (file_) file_->remove_name();
}

void arbiter_connection::report_work_ended() const {
  if (arbiter_) arbiter_->submit([](arbiter_core& core) { core.members.announce_stopped(0); });
}

void arbiter_connection::await_other_processes() const {
  backoff pace = patient_backoff();
  for (u32 number = 1; arbiter_ && number < max_processes && shared().abort_code() == errc::ok;) {
    if (shared().process_state_of(number) == process_state::free) {
      ++number;
    } else {
      pace.rest(now());
      number = 1;
    }
  }
}

void arbiter_connection::leave() noexcept {
  if (arbiter_) shared().abort(errc::aborted, "the arbiter was destroyed");
  stop_.raise();
  process_monitor_.join();
  arbiter_.reset();
  if (!file_) return;
  file_->remove_name();
  if (process_ == 0) {
    file_->unlock(0);
  } else {
    // The mapping keeps the index's lock. Owners that outlive the arbiter still write to its
    // slots, so no other process may have it until they have gone.
    shared().set_process_state(process_, process_state::leaving);
  }
  file_.reset();
}

}  // namespace usher::detail
