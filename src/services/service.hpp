// A service is one object's state machine: a request goes in, replies come out. It has no thread,
// clock or CUDA call inside, so a test can step it.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <usher/detail/bulk_request.hpp>

#include "services/letter.hpp"
#include "transport/cell_batch.hpp"
#include "transport/post_run.hpp"
#include "transport/request.hpp"
#include "transport/strip_cells.hpp"

namespace usher::detail {

/// Something to show on the timeline.
struct trace_record {
  enum class kind : u8 { hold, wait, idle, steal, depth };

  kind what;
  caller_id who;
  u64 value;  // a lock's index, or a number of tasks
  u64 since;  // when a hold, wait or idle spell began
};

/// What a step of a service asks to have done outside it.
struct effects {
  struct late_reply {
    reply_address to;
    reply answer;
  };

  std::vector<late_reply> replies;
  std::vector<letter> letters;
  std::vector<trace_record> records;
  std::vector<std::shared_ptr<void>> discards;  // too large to free on the arbiter's thread
  u64 changes = 0;    // rises with progress, so that a stall can be told from polling
  u64 forwarded = 0;  // those of `changes` that the parent machine sees for itself
  u64 time = 0;       // zero unless a trace is being written

  /// For each channel, at least the number of its holds. It spares a search for `is_held_by`.
  std::array<u32, channel_numbers> holds{};
  u64 holders = 0;  // a bit for each participant whose count is not zero

  void set_holds(caller_id who, u32 count) {
    const u32 channel = channel_of(who);
    holds.at(channel) = count;
    const u64 bit = channel < max_participants ? u64{1} << channel : 0;
    holders = count != 0 ? holders | bit : holders & ~bit;
  }
  void count_hold(caller_id who) { set_holds(who, holds.at(channel_of(who)) + 1); }
  void count_release(caller_id who) { set_holds(who, holds.at(channel_of(who)) - 1); }

  void answer(reply_address to, reply with) { replies.push_back({to, with}); }

  /// Counts a call on the parent's object as progress here. The parent judges it for itself.
  void count_forwarded() {
    ++changes;
    ++forwarded;
  }

  void trace(trace_record::kind what, caller_id who, u64 value, u64 since = 0) {
    if (time != 0) records.push_back({what, who, value, since});
  }
};

/// Holders and waiters, for a snapshot.
struct occupancy {
  struct party {
    caller_id who;
    u32 index = 0;
  };

  std::vector<party> holders;
  std::vector<party> waiters;
  u64 depth = 0;
  bool stuck = false;  // someone waits for more than running work can bring
};

class service {
 public:
  service() = default;
  virtual ~service() = default;
  service(const service&) = delete;
  service& operator=(const service&) = delete;

  /// Answers now, or returns nothing and answers `from` through `out` later.
  virtual std::optional<reply> handle(const request& asked, reply_address from, effects& out) = 0;

  /// A faster way through a warp's requests, which answers them all. Returns false, having done
  /// nothing, to decline.
  virtual bool handle_all(op /*code*/, const cell_batch& /*cells*/, effects& /*out*/) {
    return false;
  }

  /// Applies a strip's adds. Returns false, having changed no element, to decline.
  virtual bool add_strip(strip_cells& /*cells*/, effects& /*out*/) { return false; }

  /// Applies a post. An error fails its sender.
  virtual errc post(caller_id /*from*/, u32 /*index*/, u64 /*value*/, effects& /*out*/) {
    return errc::protocol_error;
  }

  /// A faster way through several posts. Returns how many it has applied.
  virtual u32 post_all(const post_run& /*posts*/, effects& /*out*/) { return 0; }

  /// Answers a request that is still waiting with `timed_out`.
  virtual void withdraw(reply_address /*waiting*/, effects& /*out*/) {}

  /// A participant has been given a ref, or a process has opened the object. Only for a kind that
  /// `tracks_members`.
  virtual void add_member(caller_id /*who*/, effects& /*out*/) {}

  /// Sends the parent, now, every request that is being kept for a later batch.
  virtual void flush_batches(effects& /*out*/) {}

  /// A caller will ask nothing more. It may or may not have used this object.
  virtual void on_caller_gone(caller_id /*who*/, bool /*failed*/, effects& /*out*/) {}

  /// A caller that has gone can no longer run, so it has left every critical section.
  virtual void on_caller_stopped(caller_id /*who*/) {}

  /// A new participant has the number of one that has gone, and must inherit nothing.
  virtual void on_caller_replaced(caller_id /*who*/) {}

  /// A child machine has opened the object.
  virtual void on_child_opened(u32 /*machine*/, effects& /*out*/) {}

  /// A letter that is this kind of service's own business.
  virtual void receive(letter& /*arrived*/, effects& /*out*/) {}

  /// Serves a bulk request at once. A proxy returns `retry`, which sends it to the parent machine.
  virtual reply transfer(bulk_request /*asked*/, std::span<std::byte> /*bytes*/, effects& /*out*/) {
    return {errc::protocol_error};
  }

  /// Whether `who` holds something that its work must give back before it ends, such as a lock.
  [[nodiscard]] virtual bool is_held_by(caller_id /*who*/) const { return false; }

  /// Changes with each grant to `who`, which tells one long hold from many short ones.
  [[nodiscard]] virtual u32 grants_to(caller_id /*who*/) const { return 0; }

  [[nodiscard]] virtual occupancy describe() const { return {}; }
};

}  // namespace usher::detail
