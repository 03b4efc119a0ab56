#include "backends/cuda_watcher.hpp"

#include <utility>

namespace usher::detail {
namespace {

constexpr std::size_t most_spares = 8;

/// In a loop of launches, to wake this thread would cost more than the launch.
constexpr u64 stay_awake = 100'000;

/// The pause before each query of an event that nobody waits for.
constexpr u64 query_interval = 200'000;

/// How long after its launch a thread makes the queries itself.
constexpr u64 short_launch = 100'000;

/// Longer than a busy machine keeps a thread from its core.
constexpr u64 query_patience = 1'000'000'000;

/// Calls of `await_query` come in runs, and each would otherwise wait out a sleep of this thread's.
constexpr u64 awake_after_asking = 1'000'000;

bool is_failure(CUresult result) {
  return result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY;
}

}  // namespace

event_watcher::event_watcher(CUcontext context, std::function<void(CUresult)> on_end)
    : context_{context}, on_end_{std::move(on_end)} {
  if (set_context_ == nullptr || swap_capture_mode_ == nullptr || query_ == nullptr ||
      destroy_ == nullptr) {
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
  events_.push_back({event, reusable});
  last_adder_ = std::this_thread::get_id();
  last_added_at_ = now();
  ++added_;
  changed_.notify_one();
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
  end_successes_for_caller();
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
  if (now() < last_added_at_ + short_launch && last_adder_ == std::this_thread::get_id()) {
    const std::unique_lock turn{query_mutex_, std::try_to_lock};
    if (!turn || end_successes_for_caller()) return;
  }
  if (const u64 last = added_; awaited_ != last) awaited_ = last;
}

/// Ends events, oldest first, up to one that has not succeeded. Returns the last query's result.
/// Later ones need no query, since a fault anywhere in a context shows in each of its events.
CUresult event_watcher::end_successes() {
  for (const u64 last = added_; ended_ != last;) {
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
bool event_watcher::end_successes_for_caller() {
  if (ended_ == added_) return true;
  CUresult result = CUDA_ERROR_UNKNOWN;
  quietly_in(context_, {}, [&] { result = end_successes(); });
  return !is_failure(result);
}

void event_watcher::end_oldest(CUresult result) {
  std::unique_lock lock{mutex_};
  const watched oldest = events_.front();
  events_.pop_front();
  const bool is_kept = oldest.reusable && spares_.size() < most_spares;
  if (is_kept) spares_.push_back(oldest.event);
  lock.unlock();
  on_end_(result);
  ++ended_;
  if (!is_kept) destroy_(oldest.event);
}

/// Returns false once it has been told to stop, and no event is left.
bool event_watcher::await_event(backoff& pace) {
  for (const u64 until = now() + stay_awake; now() < until; pace.rest(now())) {
    if (ended_ < added_) return true;
  }
  std::unique_lock lock{mutex_};
  // By count, since the launcher may end an event before this thread has woken to see it.
  const u64 ended = ended_;
  changed_.wait(lock, [&] { return stopping_ || added_ != ended; });
  return added_ != ended;
}

/// Returns once the oldest event has ended, whichever thread saw that.
void event_watcher::follow_oldest(backoff& pace) {
  const u64 oldest = ended_;
  u64 next_query = now() + query_interval;
  for (pace.reset(now()); ended_ == oldest && added_ != oldest; pace.rest(now())) {
    const u64 asked = asked_;
    if (awaited_ <= oldest && asked == answered_ && now() < next_query) continue;
    const std::lock_guard turn{query_mutex_};
    for (CUresult result = end_successes(); is_failure(result); result = end_successes())
      end_oldest(result);
    if (answered_.exchange(asked) != asked) pace.stay_awake_until(now() + awake_after_asking);
    if (ended_ != oldest) return;  // with no rest, which by now may be long
    next_query = now() + query_interval;
  }
}

void event_watcher::follow() noexcept {
  set_context_(context_);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;  // see relaxed_capture
  swap_capture_mode_(&mode);
  for (backoff pace = patient_backoff(); await_event(pace); pace.reset(now())) follow_oldest(pace);
  const std::lock_guard turn{query_mutex_};
  while (CUevent spare = take_spare()) destroy_(spare);
}

}  // namespace usher::detail
