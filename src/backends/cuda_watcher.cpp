#include "backends/cuda_watcher.hpp"

#include <utility>

namespace usher::detail {
namespace {

constexpr std::size_t most_spares = 8;

/// The pause before each query of an event that nobody waits for. The thread also stays awake this
/// long after the last event: in a loop of launches, to wake it would cost more than the launch.
constexpr u64 query_interval = 200'000;

/// How long after its launch a thread makes the queries itself, in cycles, which are quicker to
/// read. It covers a sleep of this thread's. They wrap, but a later query does no harm either.
constexpr u32 short_launch = 1'500'000;

/// Each round of a wait does much else, which would add to the delay before it sees an end.
constexpr int queries_in_a_row = 8;

/// Longer than a busy machine keeps a thread from its core.
constexpr u64 query_patience = 1'000'000'000;

/// Calls of `await_query` come in runs, and each would otherwise wait out a sleep of this thread's.
constexpr u64 awake_after_asking = 1'000'000;

bool is_failure(CUresult result) {
  return result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY;
}

}  // namespace

event_watcher::event_watcher(CUcontext context, CUstream own_stream,
                             std::function<void(CUresult)> on_end)
    : context_{context}, on_end_{std::move(on_end)}, stream_{own_stream} {
  if (set_context_ == nullptr || swap_capture_mode_ == nullptr || query_ == nullptr ||
      query_stream_ == nullptr || destroy_ == nullptr) {
    throw error{errc::cuda_error, "the driver lacks a function that usher needs"};
  }
  describe(CUDA_SUCCESS);  // looks up what the report of a fault calls
  thread_ = {"usher-watch", [this] { follow(); }};
}

void event_watcher::stop() {
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
    changed_.notify_one();
  }
  thread_.join();
}

void event_watcher::add(CUevent event, bool reusable) {
  const std::lock_guard lock{mutex_};
  if (event != nullptr) events_.push_back({event, reusable});
  last_adder_.store(std::this_thread::get_id(), std::memory_order_relaxed);
  last_added_at_.store(cycles(), std::memory_order_release);  // pairs with poll_for_end
  ++added_;
  changed_.notify_one();
}

void event_watcher::switch_to_events() {
  const std::lock_guard turn{query_mutex_};
  if (const u64 count = added_ - ended_; stream_ != nullptr && count != 0) {
    CUevent event = nullptr;
    if (const CUresult result = record_event(stream_, event); result == CUDA_SUCCESS) {
      if (os::batches_launches()) query_stream_(stream_);  // sends the event on its way
      const std::lock_guard lock{mutex_};
      events_.push_back({event, true, count});
    } else {
      while (ended_ != added_) end_oldest(result);  // most likely a kernel has faulted
    }
  }
  stream_ = nullptr;
}

CUevent event_watcher::take_spare() {
  const std::lock_guard lock{mutex_};
  if (spares_.empty()) return nullptr;
  CUevent spare = spares_.back();
  spares_.pop_back();
  return spare;
}

void event_watcher::query_now() {
  const std::lock_guard turn{query_mutex_};
  end_successes_for_caller(1);
}

void event_watcher::await_query() {
  const u64 last = added_;
  if (ended_ >= last || answered_ < given_up_) return;
  const u64 mine = ++asked_;
  const u64 deadline = now() + query_patience;
  // A launcher may end the events first, and then the thread has no reason to answer.
  for (backoff pace = patient_backoff(); answered_ < mine && ended_ < last; pace.rest(now())) {
    if (now() < deadline) continue;
    given_up_ = mine;
    return;
  }
}

void event_watcher::poll_for_end() {
  // The time first: if that is another thread's, so is the name that is read after it.
  if (cycles() - last_added_at_ < short_launch && last_adder_ == std::this_thread::get_id()) {
    const std::unique_lock turn{query_mutex_, std::try_to_lock};
    if (!turn || end_successes_for_caller(queries_in_a_row)) return;
  }
  if (const u64 last = added_; awaited_ != last) awaited_ = last;
}

/// Ends events, oldest first, up to one that has not succeeded. Returns the last query's result.
/// Later ones need no query, since a fault anywhere in a context shows in each of its events.
CUresult event_watcher::end_successes() {
  const u64 last = added_;
  if (stream_ != nullptr && ended_ != last) {
    if (const CUresult result = query_stream_(stream_); result != CUDA_SUCCESS) return result;
    while (ended_ != last) end_oldest(CUDA_SUCCESS);
  }
  while (ended_ != last) {
    std::unique_lock lock{mutex_};
    CUevent oldest = events_.front().event;
    lock.unlock();
    if (const CUresult result = query_(oldest); result != CUDA_SUCCESS) return result;
    end_oldest(CUDA_SUCCESS);
  }
  return CUDA_SUCCESS;
}

/// The same on a thread of the program's. Returns false on a failure, which it leaves for the
/// watcher's thread to find and report.
bool event_watcher::end_successes_for_caller(int tries) {
  if (ended_ == added_) return true;
  CUresult result = CUDA_ERROR_UNKNOWN;
  quietly_in(context_, {}, [&] {
    do {
      result = end_successes();
    } while (result == CUDA_ERROR_NOT_READY && --tries != 0);
  });
  return !is_failure(result);
}

void event_watcher::end_oldest(CUresult result) {
  CUevent unwanted = stream_ == nullptr ? retire_oldest() : nullptr;
  on_end_(result);
  ++ended_;
  if (unwanted != nullptr) destroy_(unwanted);
}

/// Returns the event if it is to be destroyed.
CUevent event_watcher::retire_oldest() {
  const std::lock_guard lock{mutex_};
  if (--events_.front().count != 0) return nullptr;
  const watched oldest = events_.front();
  events_.pop_front();
  if (!oldest.reusable || spares_.size() == most_spares) return oldest.event;
  spares_.push_back(oldest.event);
  return nullptr;
}

/// Sleeps until there are more than `known` events. Returns false if it is told to stop first.
bool event_watcher::await_event(u64 known) {
  std::unique_lock lock{mutex_};
  changed_.wait(lock, [&] { return stopping_ || added_ != known; });
  return added_ != known;
}

/// Ends the events that are over, and answers those who have asked for that.
void event_watcher::query_for_others(backoff& pace) {
  const u64 asked = asked_;
  const std::lock_guard turn{query_mutex_};
  for (CUresult result = end_successes(); is_failure(result); result = end_successes())
    end_oldest(result);
  if (answered_.exchange(asked) != asked) pace.stay_awake_until(now() + awake_after_asking);
}

void event_watcher::follow() noexcept {
  set_context_(context_);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;  // see relaxed_capture
  swap_capture_mode_(&mode);
  backoff pace = patient_backoff();
  u64 until = 0;
  for (u64 known_ended = 0;;) {
    const auto is_wanted = [&] { return awaited_ > known_ended || asked_ != answered_; };
    while (!is_wanted() && now() < until) pace.rest(now());
    // If events have ended meanwhile, their launcher is making the queries.
    const bool is_standing = ended_ == known_ended;
    if (is_standing && added_ == known_ended && asked_ == answered_) {
      if (!await_event(known_ended)) break;
      pace.reset(now());
      until = now() + query_interval;
      continue;
    }
    if (!is_standing && !is_wanted()) {
      // A thread that spins slows the launcher, if they share a core.
      known_ended = ended_;
      os::sleep_for(std::chrono::nanoseconds{query_interval});
      pace.reset(now());
      continue;
    }
    query_for_others(pace);
    until = now() + query_interval;
    if (const u64 ended = ended_; std::exchange(known_ended, ended) != ended) {
      pace.reset(now());
    } else if (awaited_ > ended) {
      pace.rest(now());
    }
  }
  const std::lock_guard turn{query_mutex_};
  while (CUevent spare = take_spare()) destroy_(spare);
}

}  // namespace usher::detail
