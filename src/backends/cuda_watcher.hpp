// The host thread that follows a GPU participant's watched work.
//
// A query of an event takes a lock in the driver, and draws the driver's state to the caller's
// core. Both slow the program's own launches. So the thread queries seldom unless somebody waits,
// and a thread that waits for its own short launch makes the queries itself.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "backends/cuda_driver.hpp"
#include "support/backoff.hpp"
#include "support/thread.hpp"

namespace usher::detail {

class event_watcher {
 public:
  /// Queries are made in `context`, which must not be a green one. `on_end` gets the outcome of
  /// each event in turn, and any failure on the watcher's own thread.
  event_watcher(CUcontext context, std::function<void(CUresult)> on_end);
  ~event_watcher() { stop(); }

  event_watcher(const event_watcher&) = delete;
  event_watcher& operator=(const event_watcher&) = delete;

  /// Waits until every event has ended. None may be added after that.
  void stop();

  /// Takes over an event that has been recorded. One that is `reusable` becomes a spare.
  void add(CUevent event, bool reusable);

  /// An event that has ended, for the caller to record again; or null.
  [[nodiscard]] CUevent take_spare();

  /// Has the thread query the events that it has now without a pause. Returns whether that is news.
  bool hurry();

  /// Queries the oldest event, if the calling thread added one a moment ago; otherwise it hurries.
  /// A wait must not block in the driver. On an H100 a query never waits for another thread's
  /// free, load, copy or synchronization, but CUDA does not promise that. So only a thread that has
  /// just run the same risk in its launch makes one.
  void query_or_hurry();

 private:
  struct watched {
    CUevent event;
    bool reusable;
  };

  [[nodiscard]] CUresult query_oldest();
  void end_oldest(CUresult result);
  [[nodiscard]] bool await_event(backoff& pace);
  void follow() noexcept;

  // Looked up before the thread starts. A look-up waits for the dynamic loader, which is busy for
  // as long as a plugin's initializer runs, and that may be waiting for this thread.
  decltype(&cuCtxSetCurrent) set_context_ = USHER_FIND_CU(cuCtxSetCurrent);
  decltype(&cuThreadExchangeStreamCaptureMode) swap_capture_mode_ =
      USHER_FIND_CU(cuThreadExchangeStreamCaptureMode);
  decltype(&cuEventQuery) query_ = USHER_FIND_CU(cuEventQuery);
  decltype(&cuEventDestroy) destroy_ = USHER_FIND_CU(cuEventDestroy);

  CUcontext context_;
  std::function<void(CUresult)> on_end_;
  std::mutex query_mutex_;  // held from a query until its event has ended, and taken first
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<watched> events_;
  std::vector<CUevent> spares_;
  bool stopping_ = false;
  std::atomic<std::thread::id> last_adder_;
  std::atomic<u64> last_added_at_ = 0;
  joining_thread thread_;

  // Counts of events, which are all that the thread reads between queries.
  alignas(128) std::atomic<u64> added_ = 0;
  std::atomic<u64> ended_ = 0;
  std::atomic<u64> hurried_ = 0;
};

}  // namespace usher::detail
