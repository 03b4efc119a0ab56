// The arbiter's end of the slots: it finds requests, and writes replies.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "engine/region.hpp"
#include "services/service.hpp"

namespace usher::detail {

/// Whoever decides on the requests.
class request_handler {
 public:
  virtual std::optional<reply> serve(u32 handle, const request& asked, ticket from) = 0;
  virtual bool serve_all(u32 handle, op code, const cell_batch& cells) = 0;
  virtual errc post(u32 handle, caller_id from, u32 index, u64 value) = 0;
  virtual void withdraw(u32 handle, ticket waiting) = 0;
  virtual void fail(u32 channel_index, failure cause) = 0;

 protected:
  ~request_handler() = default;
};

/// The top bit of a ticket is clear if it is the switchboard's.
inline constexpr ticket remote_ticket = u64{1} << 63;

class switchboard {
 public:
  switchboard(region& shared, request_handler& handler);

  /// Clears a channel and starts to poll it.
  void connect(u32 channel_index);
  void disconnect(u32 channel_index);

  /// From now on, answers the channel's requests with `cause`. Returns false if it already does.
  bool refuse(u32 channel_index, failure cause);

  /// Looks at the slots that were used lately, and at all those of one channel, or of every one.
  /// Returns whether it found anything.
  bool poll(bool everything);

  /// Forgets which slots were used before the previous call, and answers the parked requests of
  /// objects that are gone.
  void cool_down();

  /// Applies the posts that have arrived on a channel.
  bool drain_ring(u32 channel_index);

  /// Writes the reply to a request that was put off.
  void deliver(ticket to, reply answer);

  [[nodiscard]] caller_id caller(u32 channel_index) const {
    return make_caller(machine_, channel_index);
  }

 private:
  struct park_record {
    enum class stage : u8 { done, waiting, granted, withdrawing };
    u32 number = 0;
    stage state = stage::done;
    u32 handle = 0;
    request asked{};
  };

  struct station {
    channel* wire = nullptr;
    u32 index = 0;
    u32 incarnation = 0;  // so that a late reply cannot reach the channel's next user
    u32 ring_position = ring_start;
    u64 verdict = 0;
    u64 warm = 0;  // call slots, then park slots
    u64 recent = 0;
    std::array<slot_tags, call_slots> tags{};
    std::array<park_record, park_slots> parks{};
  };

  struct undo {
    u32 handle;
    request asked;
  };

  bool poll_station(station& at, u64 slots);
  bool serve_call(station& at, u32 slot);
  void serve_cells(station& at, u32 slot, heading head, const cell_batch& cells);
  bool serve_park(station& at, u32 slot);
  void withdraw_park(station& at, u32 slot);
  void answer_park(station& at, u32 slot, reply answer);
  static void answer_call(station& at, u32 slot, u32 cell, reply answer);
  std::optional<reply> ask(station& at, u32 handle, const request& asked, ticket from);
  [[nodiscard]] u64 refusal(station& at, op code);
  void check_for_fault(station& at);
  void run_undos();

  region& region_;
  request_handler& handler_;
  u32 machine_;
  std::vector<station> stations_;
  std::vector<u32> connected_;
  std::vector<undo> undos_;
  std::size_t cursor_ = 0;
};

}  // namespace usher::detail
