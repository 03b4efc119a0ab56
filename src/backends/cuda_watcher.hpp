// The host thread that follows a GPU participant's watched work.
//
// A query of an event takes a lock in the driver, and draws the driver's state to the caller's
// core. Both slow the program's own launches. So the thread queries seldom, and may see an end long
// after the program has. Whoever needs to know sooner gets a query in one of three ways.
//
// While a participant's stream has only usher's launches, it is the stream that is queried, since
// to record an event slows each launch. Each launch then counts as an event, and all of
// them end together.
//
// On an H100 a query never waits for another thread's free, load, copy or synchronization, but CUDA
// does not promise that. So the only other threads that query are those that run the same risk in
// driver calls of their own, as a launch does. For the rest, this thread does it.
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
  event_watcher(CUcontext context, CUstream own_stream, std::function<void(CUresult)> on_end);
  ~event_watcher() { stop(); }

  event_watcher(const event_watcher&) = delete;
  event_watcher& operator=(const event_watcher&) = delete;

  /// Waits until every event has ended. None may be added after that.
  void stop();

  /// Takes over an event that has been recorded. One that is `reusable` becomes a spare. Until
  /// `switch_to_events` it is null, and stands for a launch in `own_stream`.
  void add(CUevent event, bool reusable);

  /// Queries the stream no more. Its context must be current, and nobody may be in `add`.
  void switch_to_events();

  /// An event that has ended, for the caller to record again; or null.
  [[nodiscard]] CUevent take_spare();

  /// For a launch: ends the events that are over, by queries on the calling thread.
  void query_now();

  /// Has the watcher's thread do that, and waits for it. It gives up after a second, and then waits
  /// no more until that query has been made.
  void await_query();

  /// For a wait, which calls it again and again. It queries if the calling thread added an event a
  /// moment ago. Otherwise it has the watcher's thread query the present events without a pause.
  void poll_for_end();

 private:
  struct watched {
    CUevent event;
    bool reusable;
    u64 count = 1;  // of the events that it stands for
  };

  // The callers of these hold `query_mutex_`.
  [[nodiscard]] CUresult end_successes();
  bool end_successes_for_caller(int tries);
  void end_oldest(CUresult result);
  [[nodiscard]] CUevent retire_oldest();

  // The watcher's thread.
  void follow() noexcept;
  [[nodiscard]] bool await_event(u64 known);
  void query_for_others(backoff& pace);

  // Looked up before the thread starts. A look-up waits for the dynamic loader, which is busy for
  // as long as a plugin's initializer runs, and that may be waiting for this thread.
  decltype(&cuCtxSetCurrent) set_context_ = USHER_FIND_CU(cuCtxSetCurrent);
  decltype(&cuThreadExchangeStreamCaptureMode) swap_capture_mode_ =
      USHER_FIND_CU(cuThreadExchangeStreamCaptureMode);
  decltype(&cuEventQuery) query_ = USHER_FIND_CU(cuEventQuery);
  decltype(&cuStreamQuery) query_stream_ = USHER_FIND_CU(cuStreamQuery);
  decltype(&cuEventDestroy) destroy_ = USHER_FIND_CU(cuEventDestroy);

  CUcontext context_;
  std::function<void(CUresult)> on_end_;
  std::mutex query_mutex_;  // held from a query until its event has ended, and taken first
  CUstream stream_;         // null once it has switched to events; under `query_mutex_`
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<watched> events_;
  std::vector<CUevent> spares_;
  bool stopping_ = false;
  std::atomic<std::thread::id> last_adder_;
  std::atomic<u32> last_added_at_ = 0;
  std::atomic<u64> added_ = 0;  // events
  std::atomic<u64> ended_ = 0;  // those for which `on_end_` has returned

  // Between queries the thread reads only these, and so leaves the rest in the launcher's cache.
  alignas(128) std::atomic<u64> awaited_ = 0;  // the events that a wait is for
  std::atomic<u64> asked_ = 0;                 // calls of `await_query`
  std::atomic<u64> answered_ = 0;              // those made before the last finished query began
  std::atomic<u64> given_up_ = 0;              // the last of them to give up
  joining_thread thread_;
};

}  // namespace usher::detail
