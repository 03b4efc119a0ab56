// Tells a thread that works at intervals to stop.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace usher::detail {

class stop_flag {
 public:
  void raise() {
    const std::lock_guard lock{mutex_};
    raised_ = true;
    changed_.notify_all();
  }

  /// Sleeps for `interval`. Returns false, at once, if the flag is or becomes raised.
  bool sleep_for(std::chrono::milliseconds interval) {
    std::unique_lock lock{mutex_};
    return !changed_.wait_for(lock, interval, [this] { return raised_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool raised_ = false;
};

}  // namespace usher::detail
