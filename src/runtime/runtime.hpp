// One process's side of an arbiter: its participants, its objects, and its commands.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include <usher/snapshot.hpp>

#include "backends/cpu_backend.hpp"
#include "backends/gpu.hpp"
#include "runtime/connection.hpp"

namespace usher::detail {

/// Carries letters to other machines, until all of them are ready to stop.
class network {
 public:
  virtual ~network() = default;
  virtual void finish() noexcept = 0;
};

/// A participant to attach: a GPU's context, or else a number of CPU threads.
struct attach_request {
  std::optional<gpu_context> gpu{};
  std::string suffix{};  // tells the partitions of one GPU apart
  unsigned cpu_threads = 0;
};

/// An object that keeps something in participants, and hands it in when they have been waited for.
class wait_listener {
 public:
  /// Returns false if one of them is at work again. It reports trouble by failing the participant.
  virtual bool after_wait(const backend_list& waited) noexcept = 0;

  /// These two are for a participant whose work has ended.
  virtual void before_detach(const backend& leaving) = 0;
  virtual void before_revival(const backend& returning) = 0;

 protected:
  ~wait_listener() = default;
};

inline constexpr u64 grace = 500'000'000;  // for other participants to finish, once one has failed
inline constexpr u64 stop_limit = 1'000'000'000;  // for them to stop, once told to

class runtime final : public backend_owner {
 public:
  static std::shared_ptr<runtime> start(std::unique_ptr<arbiter_connection> connection,
                                        const arbiter_options& options);

  ~runtime();
  runtime(const runtime&) = delete;
  runtime& operator=(const runtime&) = delete;

  [[nodiscard]] arbiter_connection& connection() const { return *connection_; }
  [[nodiscard]] region& shared() const override { return connection_->shared(); }
  [[nodiscard]] const std::shared_ptr<backend>& host() const { return host_; }
  [[nodiscard]] backend_list participants() const;
  void set_network(std::unique_ptr<network> link) { network_ = std::move(link); }

  /// Attaches all of these, or throws and leaves none attached. In runtime_attach.cpp.
  backend_list attach(std::vector<attach_request> wanted);

  /// See `arbiter::detach` and `arbiter::recover`. In runtime_roster.cpp.
  void detach(const std::shared_ptr<backend>& who);
  void recover();

  /// The ports of this process's participants, and of the last that it has detached.
  [[nodiscard]] std::vector<port> known_ports() const;

  /// Whether `test`, which may take no lock, holds for a participant. It spares a launch the copy
  /// that `participants` makes.
  template <class Test>
  [[nodiscard]] bool any_participant(Test test) const {
    const std::lock_guard lock{mutex_};
    return std::ranges::any_of(participants_, [&test](const auto& one) { return test(*one); });
  }

  /// Whether no participant lacks a kernel. It takes no lock while that stays so.
  [[nodiscard]] bool has_loaded_kernels() const;

  /// The participants on a card, whole or split.
  [[nodiscard]] backend_list on_card(int device) const;

  /// Freeing device memory waits for the card's kernels, which may be waiting for this thread. So
  /// this calls `free` only if no launched or watched work is on the participant's card, if it has
  /// one, and no launch starts there meanwhile.
  void if_card_is_idle(const backend& who, const std::function<void()>& free) const;

  /// Sends a command with the bytes of `payload`, and copies those of its answer into `result`.
  /// Throws unless the answer is `ok` or `retry`.
  reply control(const control_request& asked, std::span<std::byte> result = {},
                const std::string& object = {}, std::span<const std::byte> payload = {});

  /// Makes a bulk request that fits the control box, and waits for it even on another machine.
  void transfer(u32 handle, const bulk_request& asked, std::span<const std::byte> payload,
                std::span<std::byte> result);

  /// The same, for callers that can do nothing about a failure.
  std::optional<u64> try_control(const control_request& asked) noexcept;

  [[nodiscard]] snapshot take_snapshot();

  /// See `arbiter::wait`. In runtime_wait.cpp.
  void wait(const backend_list& which);
  void add_wait_listener(std::weak_ptr<wait_listener> listener);

  /// Keeps a listener whose owner has gone, until it has handed everything in.
  void adopt_wait_listener(std::shared_ptr<wait_listener> listener);

  /// Throws if this process can no longer use the arbiter, or as a forked child, never could.
  void require_running() const;

  /// Throws once the arbiter has been destroyed, and the participants' contexts with it.
  void require_open() const;

  /// Whether this is a forked child's copy, which has neither the threads nor the region.
  [[nodiscard]] bool is_inherited() const { return os::fork_depth() != fork_depth_; }

  /// Tells the arbiter of failed participants whose work has ended, so that their locks can be
  /// recovered. In runtime_monitor.cpp.
  void report_stopped_participants();

  /// Ends this process's part, as a failure if an exception is unwinding here or, with `failed`, in
  /// another language. Owners that outlive it get `aborted`.
  void shut_down(bool failed = false) noexcept;

  void report_failure(u32 channel_index, failure cause) noexcept override;
  [[nodiscard]] error explain(failure cause, const std::string& participant) const override;

  /// Notes an object's name for errors, which may come after it is gone. With `follows_posts`,
  /// `wait` makes sure of its posts, and if it `lasts`, by that request, since they may go on to
  /// another machine.
  void remember(u32 handle, const std::string& name, std::optional<op> follows_posts, bool lasts);

 private:
  struct known_object {
    u32 handle = 0;
    std::string name{};
    std::optional<op> follows_posts{};
  };

  runtime(std::unique_ptr<arbiter_connection> connection, const arbiter_options& options);

  [[nodiscard]] std::string name_of(u32 handle) const;
  void require_own_process() const;
  void stop_work(bool unwinding) noexcept;

  // runtime_attach.cpp
  void move_near_gpus(const std::vector<attach_request>& wanted);
  [[nodiscard]] std::shared_ptr<void> pin_for_gpus(const gpu_context& gpu) const;
  participant_info prepare_attach(const attach_request& wanted, const backend_list& others);

  // runtime_monitor.cpp
  void monitor();
  void confirm_silence(bool silent);
  void check_for_abandoned_lock(backend& who);
  void check_idle_participants();

  // runtime_roster.cpp
  void stop_running_work();
  void remove_participant(const std::shared_ptr<backend>& who);
  void revive(backend& who);
  void free_detached();

  // runtime_wait.cpp
  [[nodiscard]] std::vector<std::shared_ptr<wait_listener>> live_listeners() const;
  bool await_work(const backend_list& which);
  void catch_up_with(const backend_list& which);
  void flush_remote_posts();
  bool call_wait_listeners(const backend_list& which);
  void release_adopted_listeners();

  std::unique_ptr<arbiter_connection> connection_;
  u64 local_bytes_;
  bool pin_near_gpus_;
  int exceptions_ = std::uncaught_exceptions();
  unsigned fork_depth_ = os::fork_depth();
  std::shared_ptr<backend> host_;
  std::unique_ptr<network> network_;

  std::mutex control_mutex_;   // the process has one control box
  std::mutex snapshot_mutex_;  // and the arbiter keeps one snapshot for it
  std::mutex transfer_mutex_;  // and one transfer that has gone to another machine
  std::mutex attach_mutex_;
  std::mutex roster_mutex_;  // keeps a channel from being freed or cleared while it is looked after
  std::shared_ptr<void> pinning_;

  mutable std::mutex mutex_;
  backend_list participants_;
  backend_list detached_;  // they keep their memory and channels until their card rests
  std::vector<port> former_ports_;
  std::unordered_map<u32, known_object> objects_;  // by directory index
  std::vector<std::weak_ptr<wait_listener>> wait_listeners_;
  std::vector<std::shared_ptr<wait_listener>> adopted_listeners_;

  mutable std::atomic<u64> all_loaded_through_ = 0;  // changes under `mutex_`
  std::atomic<bool> may_have_posted_updates_ = false;
  std::atomic<bool> shut_ = false;
  bool left_running_ = false;
  stop_flag stop_;
  joining_thread monitor_;
};

}  // namespace usher::detail
