#include "runtime/home.hpp"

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

home::home(const std::optional<std::string>& name, const arbiter_options& options,
           const machine_place& place) {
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
  all.header.version = protocol_version;
  all.header.bytes = heap_offset + round_up(options.pinned_bytes);
  all.header.heartbeat_limit = nanoseconds_in(options.heartbeat_limit);
  all.host.machine = place.machine;
  all.host.machines = place.machines;
  all.host.shared = name ? 1 : 0;
  all.host.team_limit = nanoseconds_in(options.team_limit);
  all.set_seat(0, seat_state::active);
  engine_ = std::make_unique<engine>(all, options, place.tree);
  if (name) door_ = {"usher-door", [this] { keep_door(); }};
  store(&all.header.magic, protocol_magic);  // pairs with the load in try_join
}

home::home(const std::string& name, const arbiter_options& options) {
  check_options(options);
  check_name(name);
  const u64 deadline = now() + nanoseconds_in(options.join_limit);
  while (!try_join(name, deadline)) {
    if (now() >= deadline) {
      throw error{errc::timed_out, "no arbiter named '" + name + "' took this process in within " +
                                       std::to_string(options.join_limit.count()) + " ms"};
    }
    std::this_thread::sleep_for(2ms);
  }
  door_ = {"usher-door", [this] { watch_creator(); }};
}

home::~home() { leave(); }

bool home::try_join(const std::string& name, u64 deadline) {
  // The mapping keeps the file's locks too, so both go before the next attempt.
  memory_ = {};
  file_ = os::shared_file::open(name);
  if (!file_) return false;
  memory_ = file_->map();
  if (bytes() < 2 * sizeof(u64)) return false;
  region& all = shared();
  const u64 magic = load(&all.header.magic);
  if (magic == 0) return false;
  if (magic != protocol_magic || all.header.version != protocol_version) {
    throw error{errc::mismatch, "the arbiter '" + name + "' speaks protocol version " +
                                    std::to_string(all.header.version) + ", and this process " +
                                    std::to_string(protocol_version)};
  }
  if (bytes() < heap_offset || bytes() < all.header.bytes || all.abort_code() != errc::ok)
    return false;

  // The lock comes first: the door takes a seat whose lock is free for a dead process's.
  for (seat_ = 1;; ++seat_) {
    if (seat_ == max_processes)
      throw error{errc::out_of_memory, "an arbiter serves at most 64 processes"};
    if (all.seat(seat_) != seat_state::free || !file_->try_lock(seat_)) continue;
    if (all.seat(seat_) == seat_state::free) break;
    file_->unlock(seat_);
  }
  all.set_seat(seat_, seat_state::joining);
  // Having found a live arbiter, it gives the door a moment even if the limit is zero.
  deadline = std::max(deadline, now() + nanoseconds_in(1s));
  while (all.seat(seat_) != seat_state::active) {
    if (now() >= deadline || all.abort_code() != errc::ok || !file_->is_locked_by_another(0))
      return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

/// Admits and dismisses processes. It asks the system who is alive, which the arbiter must not.
void home::keep_door() {
  while (stop_.sleep_for(10ms)) {
    try {
      for (u32 number = 1; number < max_processes; ++number) check_seat(number);
    } catch (const std::exception& trouble) {
      shared().abort(errc::system_error, trouble.what());
    }
  }
}

void home::check_seat(u32 number) {
  std::atomic<bool>& in_hand = seat_in_hand_.at(number);
  bool& seated = seated_.at(number);
  if (in_hand || !file_ || (!seated && shared().seat(number) == seat_state::free)) return;
  const bool alive = file_->is_locked_by_another(number);
  // Read after the lock, since a process that leaves says so before it lets go.
  const seat_state state = shared().seat(number);
  const bool arrives = !seated && alive && state == seat_state::joining;
  const bool goes = !alive || state == seat_state::leaving;
  if (!arrives && !goes) return;
  in_hand = true;
  engine_->submit([this, number, arrives, state, was_seated = seated](hub& arbiter) {
    if (arrives) arbiter.seat(number);
    if (was_seated) arbiter.unseat(number, state != seat_state::leaving);
    shared().set_seat(number, arrives ? seat_state::active : seat_state::free);
    seat_in_hand_.at(number) = false;
  });
  seated = arrives;
}

/// The system knows of a death at once, long before the heartbeat's limit has passed.
void home::watch_creator() {
  while (stop_.sleep_for(10ms)) {
    if (!file_ || file_->is_locked_by_another(0)) continue;
    // A creator that leaves in order has aborted the run first, and that cause stands.
    shared().abort(errc::arbiter_dead, "its process has ended");
    return;
  }
}

void home::remove_name() {
  if (file_) file_->remove_name();
}

void home::await_guests() const {
  backoff pace = patient_backoff();
  for (u32 number = 1; engine_ && number < max_processes && shared().abort_code() == errc::ok;) {
    if (shared().seat(number) == seat_state::free) {
      ++number;
    } else {
      pace.rest(now());
      number = 1;
    }
  }
}

void home::leave() noexcept {
  if (engine_) shared().abort(errc::aborted, "the arbiter was destroyed");
  stop_.raise();
  door_.join();
  engine_.reset();
  if (!file_) return;
  file_->remove_name();
  if (seat_ == 0) {
    file_->unlock(0);
  } else {
    // The mapping keeps the seat's lock. Owners that outlive the arbiter still write to the seat's
    // slots, so no other process may have it until they have gone.
    shared().set_seat(seat_, seat_state::leaving);
  }
  file_.reset();
}

}  // namespace usher::detail
