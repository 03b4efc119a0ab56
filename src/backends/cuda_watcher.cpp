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

bool event_watcher::hurry() {
  const u64 added = added_;
  for (u64 hurried = hurried_; hurried < added;) {
    if (hurried_.compare_exchange_weak(hurried, added)) return true;
  }
  return false;
}

void event_watcher::query_or_hurry() {
  CUresult result = CUDA_ERROR_UNKNOWN;
  // The time first: if that is another thread's, so is the name that is read after it.
  if (now() < last_added_at_ + short_launch && last_adder_ == std::this_thread::get_id()) {
    const std::unique_lock turn{query_mutex_, std::try_to_lock};
    if (!turn || ended_ == added_) return;
    quietly_in(context_, {}, [&] {
      result = query_oldest();
      if (result == CUDA_SUCCESS) end_oldest(result);
    });
  }
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) hurry();
}

/// The oldest only: a fault anywhere in a context shows in each of its events.
CUresult event_watcher::query_oldest() {
  std::unique_lock lock{mutex_};
  CUevent oldest = events_.front().event;
  lock.unlock();
  return query_(oldest);
}

void event_watcher::end_oldest(CUresult result) {
  std::unique_lock lock{mutex_};
  const watched oldest = events_.front();
  events_.pop_front();
  ++ended_;
  const bool is_kept = oldest.reusable && spares_.size() < most_spares;
  if (is_kept) spares_.push_back(oldest.event);
  lock.unlock();
  on_end_(result);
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

void event_watcher::follow() noexcept {
  set_context_(context_);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;  // see relaxed_capture
  swap_capture_mode_(&mode);
  backoff pace = patient_backoff();
  for (bool has_backlog = false; await_event(pace); pace.reset(now())) {
    const u64 oldest = ended_;
    u64 next_query = std::exchange(has_backlog, false) ? 0 : now() + query_interval;
    for (pace.reset(now()); ended_ == oldest && oldest != added_; pace.rest(now())) {
      if (hurried_ <= oldest && now() < next_query) continue;
      const std::lock_guard turn{query_mutex_};
      if (ended_ != oldest) break;
      if (const CUresult result = query_oldest(); result != CUDA_ERROR_NOT_READY) {
        end_oldest(result);
        has_backlog = ended_ != added_;
        break;
      }
      next_query = now() + query_interval;
    }
  }
  const std::lock_guard turn{query_mutex_};
  while (CUevent spare = take_spare()) destroy_(spare);
}

}  // namespace usher::detail
