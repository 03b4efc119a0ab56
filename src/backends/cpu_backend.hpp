// A participant that is CPU threads, and the back end of a process's own host threads.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "backends/backend.hpp"
#include "support/os.hpp"
#include "support/thread.hpp"

namespace usher::detail {

/// Workspaces for threads of the user's own that call `drain`. Their pages are mapped only once
/// used.
inline constexpr u32 spare_workspaces = 512;

/// Local memory in this process, with no threads of its own.
class host_backend : public backend {
 public:
  host_backend(backend_owner& owner, participant_info info, u64 arena_bytes);

 private:
  void renew_memory() final;

  os::mapping memory_;
};

/// Runs launches one after another, like a stream, on threads that last as long as it does.
class cpu_backend final : public host_backend {
 public:
  cpu_backend(backend_owner& owner, participant_info info, u64 arena_bytes);
  ~cpu_backend() override;

  /// Has each thread call its own copy of `body` with its number.
  void run_on_all(std::function<void(u32)> body);

  [[nodiscard]] std::shared_ptr<char> allocate(u64 bytes) override;
  void free_released() noexcept override;
  void shut_down() noexcept override;

  /// The participant whose thread this is, or null.
  static backend* of_this_thread();

 private:
  void free_released_if_idle() noexcept;  // with `mutex_`
  void serve(u32 thread) noexcept;
  void run_guarded(const std::function<void(u32)>& body, u32 thread) noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void(u32)>> jobs_;
  u64 jobs_done_ = 0;
  u32 threads_done_ = 0;                       // with the first of `jobs_`
  std::vector<std::shared_ptr<char>> arrays_;  // which a launch may use after their owner has gone
  bool stopping_ = false;
  std::vector<joining_thread> threads_;
};

}  // namespace usher::detail
