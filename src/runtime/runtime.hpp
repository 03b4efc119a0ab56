// One process's side of an arbiter: its participants, its objects, and its calls.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "backends/cpu_backend.hpp"
#include "backends/gpu.hpp"
#include "runtime/home.hpp"

namespace usher::detail {

/// Carries letters to other machines, until all of them are ready to stop.
class courier {
 public:
  virtual ~courier() = default;
  virtual void finish() noexcept = 0;
};

class runtime {
 public:
  runtime(std::unique_ptr<home> place, const arbiter_options& options);
  ~runtime();
  runtime(const runtime&) = delete;
  runtime& operator=(const runtime&) = delete;

  [[nodiscard]] home& place() const { return *home_; }
  [[nodiscard]] region& shared() const { return home_->shared(); }
  [[nodiscard]] backend& host() const { return *host_; }
  [[nodiscard]] std::vector<backend*> participants() const;
  void set_courier(std::unique_ptr<courier> carrier) { courier_ = std::move(carrier); }

  backend& attach_cpu(unsigned threads);
  backend& attach_gpu(gpu_site site, const std::string& name);

  /// Asks the arbiter itself, and copies what it put in the box into `result`. Throws a refusal.
  reply control(const control_request& asked, std::span<std::byte> result = {},
                const std::string& object = {});

  /// The same, for callers that can do nothing about a failure.
  std::optional<u64> try_control(const control_request& asked) noexcept;

  [[nodiscard]] snapshot take_snapshot();

  /// See `arbiter::wait`. In runtime_wait.cpp.
  void wait(std::span<backend* const> which);

  /// Throws if this process can no longer use the arbiter.
  void require_running() const;

  /// Throws once the arbiter has been destroyed, and the participants' contexts with it.
  void require_open() const;

  /// Ends this process's part. Owners that outlive it get `aborted`.
  void shut_down() noexcept;

  /// The error for a failure, with the names that this process knows.
  [[nodiscard]] error explain(failure cause, const std::string& participant) const;

  /// Notes an object that this process has opened. Throws if it has it open already.
  void remember(u32 handle, const std::string& name, bool gathers_adds,
                const std::shared_ptr<object::state>& opened);

  /// The name of an object that this process has or had, or an empty string.
  [[nodiscard]] std::string name_of(u32 handle) const;

 private:
  struct known_object {
    u32 handle = 0;
    std::string name{};
    bool gathers_adds = false;  // an array on another machine
    std::weak_ptr<object::state> state{};
  };

  backend& adopt(backend_facts facts, u64 workers,
                 const std::function<std::unique_ptr<backend>(backend_facts)>& make);
  void stop_work(bool unwinding) noexcept;

  // runtime_wait.cpp
  void audit(backend& who);
  void audit_idle_participants();
  void await_work(std::span<backend* const> which);
  void flush_remote_adds();

  std::unique_ptr<home> home_;
  u64 local_bytes_;
  int exceptions_ = std::uncaught_exceptions();
  std::unique_ptr<host_backend> host_;
  std::unique_ptr<courier> courier_;

  std::mutex control_mutex_;  // the process has one control box
  std::mutex attach_mutex_;
  std::shared_ptr<void> pinning_;
  unsigned cpu_groups_ = 0;

  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<backend>> participants_;
  std::unordered_map<u32, known_object> objects_;  // by place

  std::atomic<bool> shut_ = false;
  stop_flag stop_;
  joining_thread auditor_;
};

}  // namespace usher::detail
