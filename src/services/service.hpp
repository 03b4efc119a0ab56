// A service is one object's state machine: a request goes in, replies come out. It has no thread,
// clock or CUDA call inside, so a test can step it.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include <usher/detail/object.hpp>
#include <usher/detail/protocol.hpp>

#include "support/cells.hpp"

namespace usher::detail {

/// A channel, below the number of its machine counted from 1, so that zero means nobody.
using caller_id = u32;

constexpr caller_id make_caller(u32 machine, u32 channel_index) {
  return (machine + 1) << 8 | channel_index;
}
constexpr u32 channel_of(caller_id who) { return who & 0xff; }
constexpr u32 machine_of(caller_id who) { return (who >> 8) - 1; }
constexpr bool is_host(caller_id who) { return channel_of(who) >= max_participants; }

inline constexpr u32 channel_numbers = 256;
static_assert(max_channels < channel_numbers);

/// The caller that takes locks for a whole machine. No channel has its number.
constexpr caller_id stand_in_for(u32 machine) { return make_caller(machine, channel_numbers - 1); }
constexpr bool is_stand_in(caller_id who) { return who == stand_in_for(machine_of(who)); }

/// Says where a reply goes. It means nothing to a service.
using ticket = u64;

struct request {
  op code = op::verify;
  bool may_wait = false;  // otherwise a request that cannot be granted gets `busy`
  caller_id from = 0;
  operands with{};
};

/// Who is to blame for an abandoned lock. A stand-in names the caller that it held the lock for.
constexpr caller_id culprit_of(const request& abandon) {
  return is_stand_in(abandon.from) ? static_cast<caller_id>(abandon.with.second) : abandon.from;
}

/// A message between the arbiters of two neighbouring machines.
struct letter {
  enum class kind : u8 {
    // About the run.
    abort,
    hurry,
    gone,
    progress,
    // About any object.
    open,
    opened,
    enrol,
    request,
    reply,
    withdraw,
    post,
    broken,
    // About a barrier.
    arrivals,
    noted,
    released,
    // About a queue.
    welcome,
    want,
    beg,
    tasks,
    settle,
    close,
    cancel,
    finish,
  };

  struct fixed_part {
    kind what{};
    u32 round = 0;
    u64 object = 0;  // the hash of its name
    u64 number = 0;
    request asked{};
    reply answered{};
  };

  u32 peer = 0;  // the machine that it goes to, or came from
  fixed_part head{};
  std::vector<std::byte> body{};
};

/// Something to show on the timeline.
struct trace_mark {
  enum class kind : u8 { hold, wait, idle, steal, depth };

  kind what;
  caller_id who;
  u64 value;  // a lock's index, or a number of tasks
  u64 since;  // when a hold, wait or idle spell began
};

/// What a service has to say after a step.
struct outbox {
  struct late_reply {
    ticket to;
    reply answer;
  };

  std::vector<late_reply> replies;
  std::vector<letter> letters;
  std::vector<trace_mark> marks;
  u64 changes = 0;  // rises with progress, so that a stall can be told from polling
  u64 echoes = 0;   // those of `changes` that the parent machine sees for itself
  u64 time = 0;     // zero unless a trace is being written

  void answer(ticket to, reply with) { replies.push_back({to, with}); }

  /// Counts a call on the parent's object as progress here. The parent judges it for itself.
  void echo() {
    ++changes;
    ++echoes;
  }

  void mark(trace_mark::kind what, caller_id who, u64 value, u64 since = 0) {
    if (time != 0) marks.push_back({what, who, value, since});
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
  virtual std::optional<reply> handle(const request& asked, ticket from, outbox& out) = 0;

  /// A faster way through a warp's requests, which answers them all. Returns false, having done
  /// nothing, to decline.
  virtual bool handle_all(op /*code*/, const cell_batch& /*cells*/, outbox& /*out*/) {
    return false;
  }

  /// Applies a post. An error fails its sender.
  virtual errc post(caller_id /*from*/, u32 /*index*/, u64 /*value*/, outbox& /*out*/) {
    return errc::protocol_error;
  }

  /// Answers a request that is still waiting with `timed_out`.
  virtual void withdraw(ticket /*waiting*/, outbox& /*out*/) {}

  /// A participant has been given a ref, or a process has opened the object.
  virtual void enrol(caller_id /*who*/, outbox& /*out*/) {}

  /// Sends the parent, now, every request that is being kept for a later batch.
  virtual void hurry(outbox& /*out*/) {}

  /// A caller will ask nothing more. It may or may not have used this object.
  virtual void part(caller_id /*who*/, bool /*failed*/, outbox& /*out*/) {}

  /// A child machine has opened the object.
  virtual void welcome(u32 /*machine*/, outbox& /*out*/) {}

  /// A letter that is this kind of service's own business.
  virtual void receive(letter& /*arrived*/, outbox& /*out*/) {}

  /// Copies out elements or counts.
  [[nodiscard]] virtual errc inspect(u64 /*first*/, std::span<std::byte> /*into*/) const {
    return errc::unsupported;
  }

  /// Whether `who` holds a lock.
  [[nodiscard]] virtual bool is_held_by(caller_id /*who*/) const { return false; }

  /// Changes with each grant to `who`, which tells one long hold from many short ones.
  [[nodiscard]] virtual u32 grants_to(caller_id /*who*/) const { return 0; }

  [[nodiscard]] virtual occupancy describe() const { return {}; }
};

}  // namespace usher::detail
