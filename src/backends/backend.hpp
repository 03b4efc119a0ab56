// What the host keeps for a participant, whatever runs its work.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include <usher/detail/local_state.hpp>
#include <usher/detail/queue_holder.hpp>
#include <usher/error.hpp>
#include <usher/participant.hpp>

#include "backends/read_buffers.hpp"
#include "support/arena.hpp"
#include "support/gate.hpp"
#include "transport/region.hpp"

namespace usher::detail {

/// What a back end needs of the process that it belongs to.
class backend_owner {
 public:
  [[nodiscard]] virtual region& shared() const = 0;

  /// Tells the arbiter of a failure that the participant cannot record itself.
  virtual void report_failure(u32 channel_index, failure cause) noexcept = 0;

  /// The error for a failure, with the names that the process knows.
  [[nodiscard]] virtual error explain(failure cause, const std::string& participant) const = 0;

  /// Whether any participant has ever had work in a default stream. Launches are quicker if not.
  std::atomic<bool> has_used_default_stream = false;

  read_buffers reads;

 protected:
  ~backend_owner() = default;
};

/// How a participant's own memory is laid out: its `local_state`, the flags of its workspaces, its
/// strips, the workspaces, and the arena for objects.
struct local_layout {
  local_layout(u32 workspace_count, u32 strip_count, u64 arena_size)
      : workspaces{workspace_count},
        strips_at{round_up(flags_at + u64{workspaces} * sizeof(u32))},
        workspaces_at{round_up(strips_at + u64{strip_count} * sizeof(strip))},
        arena_at{workspaces_at + u64{workspaces} * workspace_bytes},
        bytes{arena_at + round_up(arena_size)} {}

  static constexpr u64 flags_at = round_up(sizeof(local_state));
  u32 workspaces;
  u64 strips_at;
  u64 workspaces_at;
  u64 arena_at;
  u64 bytes;
};

/// What differs between kinds of participant.
struct participant_info {
  std::string name;
  u32 index = 0;
  int device = -1;
  u32 processors = 1;
  u32 resident_threads = 1;
  u32 workspaces = 1;
  u32 strips = 0;
  u64 cache_bytes = 0;  // of the last level; for a partition, in proportion to its size
};

/// A failure that only follows from another's.
constexpr bool is_consequence(errc code) {
  return code == errc::owner_died || code == errc::peer_failed || code == errc::aborted;
}

class backend {
 public:
  backend(backend_owner& owner, participant_info info, u64 arena_bytes);
  virtual ~backend() = default;
  backend(const backend&) = delete;
  backend& operator=(const backend&) = delete;

  [[nodiscard]] backend_owner& owner() const { return owner_; }
  [[nodiscard]] const participant_info& info() const { return info_; }
  [[nodiscard]] bool is_gpu() const { return info_.device >= 0; }

  /// The way to an object, and the region's address, as this participant sees them.
  [[nodiscard]] port port_to(u32 handle) const;
  [[nodiscard]] char* region_base() const { return region_base_; }

  [[nodiscard]] virtual CUstream_st* stream() const { return nullptr; }
  [[nodiscard]] virtual CUctx_st* context() const { return nullptr; }
  virtual void watch(CUstream_st* stream);

  /// Comes before the program gets its stream or context, or has it watch anything. Until then, all
  /// that is in either is usher's own, which makes launches cheaper.
  virtual void expose() {}

  /// Its context is current on this thread while the result lives.
  [[nodiscard]] virtual std::shared_ptr<void> make_current() const { return nullptr; }

  /// The same for a launch, with no allocation. The first returns whether it got the context's
  /// turn.
  [[nodiscard]] virtual bool enter_context() const { return false; }
  virtual void leave_context(bool /*has_turn*/) const noexcept {}

  /// Waits for all work, watched or not, and lets go of threads and device memory.
  virtual void shut_down() noexcept {}

  /// Sets memory aside for an object: `least` bytes, or up to `wanted` while there is plenty.
  std::optional<binding> bind(u32 handle, u32 zeroed, u64 least, u64 wanted, u64& given);
  /// With `lasts`, the object lives on, so its memory is kept for old refs and the next `bind`.
  void unbind(const binding& at, u64 bytes, bool lasts);

  /// Zeroed memory for a user's array. Letting go of it never waits for a kernel, so a GPU's is
  /// freed only by `free_released` or `shut_down`.
  [[nodiscard]] virtual std::shared_ptr<char> allocate(u64 bytes);
  virtual void free_released() noexcept {}
  [[nodiscard]] virtual bool may_have_released() const { return true; }

  /// Copies between such memory and the host's, beside any kernel, and returns when that is done.
  virtual void upload(char* to, const void* from, u64 bytes);
  virtual void download(void* to, const char* from, u64 bytes);
  /// Up to `read_buffers::bytes_each` of such memory, or a copy, for the host to read while it
  /// holds this.
  [[nodiscard]] virtual std::shared_ptr<const char> view(const char* from, u64 bytes);
  void fill(char* to, u64 bytes, std::string_view element);

  /// Launched and watched work: how much has been started, and how much has ended.
  [[nodiscard]] u64 started() const { return started_; }
  [[nodiscard]] u64 ended() const { return ended_; }
  [[nodiscard]] bool is_idle() const { return ended_ == started_; }

  /// A GPU's work counts as ended only some time after it has. A wait calls this again and again,
  /// to keep that time short.
  virtual void look_for_end() {}

  /// As `is_idle`, but true as soon as the program can have seen the work end. It calls no driver
  /// function; if the driver holds up the thread that does, it answers false after a second.
  [[nodiscard]] virtual bool turns_out_idle() { return is_idle(); }

  /// Fails the participant for a cause that the host noticed.
  void fail(failure cause, std::optional<error> described = std::nullopt);

  /// Fails it for an exception that has left a task. While that unwound, its guards may have told
  /// others, whose `owner_died` or `peer_failed` came back first. The exception replaces those.
  void fail_by_exception(const error& thrown);
  [[nodiscard]] bool has_replaced_cause() const { return replaced_cause_; }

  /// The error that ended the participant, if any has.
  [[nodiscard]] std::optional<error> trouble() const;
  [[nodiscard]] bool has_failed() const { return failure_word() != 0; }
  [[nodiscard]] u64 failure_word() const;

  /// Forgets a failure, once the participant's work has ended and it has a fresh channel. Objects'
  /// state in it is set up anew by their next callers.
  void revive();

  /// From now on its index may be another's, and every use of it is an error.
  void mark_detached();
  [[nodiscard]] bool is_detached() const { return detached_; }
  void require_attached() const;

  /// The same, and it stays attached while the result is held. Never hold that across a wait.
  [[nodiscard]] std::shared_lock<gate> keep_attached() {
    std::shared_lock held{detach_gate};
    require_attached();
    return held;
  }

  const u64 attached_at = now();

  /// Held alone while it is being detached. It comes before every other lock of a participant's.
  gate detach_gate;

  /// The CPU threads that are in a queue's `drain`, or have its `consumer`.
  void add_holder(const task_holder& one);
  void remove_holder(const task_holder& one) noexcept;
  [[nodiscard]] bool caller_holds_task_of(u32 handle) const;

  /// A launch shares this until it counts as started, so its sole holder can rely on `is_idle`. A
  /// launch takes it last, after all that may wait: a kernel's load, or any context's turn.
  gate launch_gate;

  // Kept by `runtime`: whether `wait` has thrown its error, whether the arbiter knows that it has
  // stopped, and when it was last checked for locks.
  std::atomic<bool> reported = false;
  std::atomic<bool> stop_reported = false;
  std::atomic<u64> checked_at_start = 0;
  u64 idle_since = 0;

 protected:
  [[nodiscard]] const local_layout& layout() const { return layout_; }

  /// Says where the participant's memory and its view of the region are.
  void set_memory(char* memory, char* region_view);

  /// Fills in the zeroed `local_state` that belongs at the start of that memory.
  void describe_to(local_state& state);

  /// Writes that memory, up to the workspaces, as it was at the start.
  virtual void renew_memory() = 0;

  /// New work on a participant that has failed cannot run, and `wait` must say so again.
  void note_started() {
    if (reported) reported = false;
    ++started_;
  }

  /// Keeps a fault of the context that follows the first cause, since it ruins the context.
  void note_later_fault(const std::string& text);
  void note_ended() { ++ended_; }

 private:
  backend_owner& owner_;
  participant_info info_;
  local_layout layout_;
  char* memory_ = nullptr;
  char* region_base_ = nullptr;
  channel* wire_view_ = nullptr;
  std::atomic<u64> started_ = 0;
  std::atomic<u64> ended_ = 0;
  std::atomic<u64> noticed_ = 0;
  std::atomic<bool> replaced_cause_ = false;
  std::atomic<bool> detached_ = false;

  mutable std::mutex mutex_;
  arena arena_;
  u32 last_serial_ = 0;
  std::optional<error> described_;
  std::string later_fault_;
  std::map<u32, std::pair<binding, u64>> kept_;  // by handle
  std::unordered_set<const task_holder*> holders_;
};

using backend_list = std::vector<std::shared_ptr<backend>>;

/// Whether all of these are idle, for a wait that asks again and again.
bool have_ended(const backend_list& all);

/// Keeps all of these from launching, unless one is at work. They must outlive the result.
std::optional<std::vector<std::unique_lock<gate>>> hold_while_idle(const backend_list& all);

}  // namespace usher::detail
