// The arbiter's end of the slots: it finds requests, and writes replies.
#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <span>
#include <vector>

#include "transport/cell_batch.hpp"
#include "transport/post_run.hpp"
#include "transport/region.hpp"
#include "transport/strip_cells.hpp"

namespace usher::detail {

/// Whoever decides on the requests.
class request_handler {
 public:
  /// Answers now, or returns nothing and has the answer delivered to `from` later.
  virtual std::optional<reply> serve(u32 handle, const request& asked, reply_address from) = 0;

  /// Answers all of a warp's cells at once, or returns false having done nothing.
  virtual bool serve_all(u32 handle, op code, const cell_batch& cells) = 0;

  /// Applies a strip's adds, or returns false having changed no element.
  virtual bool serve_strip(u32 handle, strip_cells& cells) = 0;

  /// Applies a post. An error fails its sender.
  virtual errc post(u32 handle, caller_id from, u32 index, u64 value) = 0;

  /// Applies several posts to one object at once, and returns how many: maybe none.
  virtual u32 post_all(u32 handle, const post_run& posts) = 0;

  /// The caller has stopped waiting. The request must still be answered, now or later.
  virtual void withdraw(u32 handle, reply_address waiting) = 0;

  /// A request succeeded after its caller had stopped waiting, so whatever it took must go back.
  virtual void undo(u32 handle, const request& granted) = 0;

 protected:
  ~request_handler() = default;
};

/// Whoever hears that a channel has recorded a fault, or has sent something malformed.
class fault_handler {
 public:
  virtual void fail(u32 channel_index, failure cause) = 0;

 protected:
  ~fault_handler() = default;
};

class slot_server {
 public:
  slot_server(region& shared, request_handler& handler, fault_handler& faults);

  /// Clears a channel and starts to poll it.
  void connect(u32 channel_index);
  void disconnect(u32 channel_index);

  /// Applies the posts that the channel has made, and from now on answers its requests with
  /// `cause`. Returns false if it already does.
  bool refuse(u32 channel_index, failure cause);

  /// Looks at the slots and rings that were used lately, and at some cold ones of one channel, or
  /// at all. Returns whether it found anything.
  bool poll(bool everything);

  /// Forgets which slots were used before the previous call, and answers the parked requests of
  /// objects that are gone.
  void cool_down();

  /// Applies the posts that have arrived on a channel, up to the first line that is not written.
  bool drain_ring(u32 channel_index);

  /// Applies every channel's posts and takes note of every fault. A host thread that has seen a
  /// kernel end or fail may expect the arbiter to know it too.
  void catch_up();

  /// Also applies the posts beyond such a line, which a thread has claimed and may not write for a
  /// long time. So it covers every post that has returned, but it reads the whole of each ring.
  void sweep_rings();

  /// Why a channel is not served, as a packed `failure`, or zero.
  [[nodiscard]] u64 refusal_of(u32 channel_index) const {
    return refusal_of(channels_[channel_index]);
  }

  /// Writes the reply to a request that was put off.
  void deliver(reply_address to, reply answer);

  [[nodiscard]] caller_id caller(u32 channel_index) const {
    return make_caller(machine_, channel_index);
  }

 private:
  struct park_record {
    enum class stage : u8 { done, waiting, granted, withdrawing, before_sequel };
    u32 number = 0;
    stage state = stage::done;
    u32 handle = 0;
    request asked{};
    sequel then{};
    bool is_sequel = false;  // `handle` and `asked` are now those of the sequel
  };

  /// Some slots of a channel, with a bit for each.
  struct slot_set {
    u64 calls = 0;
    u64 parks = 0;
  };
  static_assert(call_slots == 64 && park_slots < 64);
  static const slot_set all_slots;

  struct channel_state {
    channel* wire = nullptr;
    u32 index = 0;
    u32 incarnation = 0;  // so that a late reply cannot reach the channel's next user
    u32 ring_position = ring_start;
    u32 next_warp = 0;  // the warp slot whose turn it is
    u32 swept_count = 0;
    u32 warmth = 0;  // how many calls of cool_down it takes to leave `warm_`
    u64 refusal = 0;
    u64 maybe_waiting = 0;  // the park slots that cool_down must look at
    slot_set warm{};
    slot_set recent{};
    std::array<slot_tags, call_slots + warp_slots> tags{};
    std::array<park_record, park_slots> parks{};
    std::bitset<ring_lines> swept{};  // lines that were applied ahead of their turn

    /// Incarnation | channel (8 bits) | slot (9) | cell (7), from the top down.
    [[nodiscard]] reply_address address(u32 slot, u32 cell) const {
      return u64{incarnation} << 24 | index << 16 | slot << 7 | cell;
    }
  };

  static constexpr u32 bare_cell = slot_cells;
  static constexpr u32 parked_cell = slot_cells + 1;
  static constexpr u32 first_narrow_lane = 2 * slot_cells;

  /// So that a busy channel does not keep the others waiting.
  static constexpr u32 most_warps_in_pass = warp_slots / 2;
  /// Under a steady load, all the slots of one channel are read once for this many requests.
  static constexpr u32 requests_for_all_slots = most_warps_in_pass;

  /// What an address names. There is no channel if it has been disconnected since.
  struct location {
    channel_state* at;
    u32 slot;
    u32 cell;
  };

  struct undo {
    u32 handle;
    request asked;
  };

  location locate(reply_address address);
  slot_set next_cold_slots();
  void note_use(channel_state& at, u32 requests);
  bool poll_channel(channel_state& at, slot_set slots);
  /// How many warp slots in a row, from the one whose turn it is, have a new head. It looks a
  /// little beyond one pass's share, so that the first lines of the next can be fetched.
  [[nodiscard]] static u32 count_warps(const channel_state& at);
  /// Stops at a slot whose cells have yet to arrive.
  bool serve_warps(channel_state& at, u32 count);
  bool serve_strip(channel_state& at, u32 slot, line first);
  bool serve_call(channel_state& at, u32 slot, cell_batch::neighbours around);
  void serve_each_cell(channel_state& at, u32 slot, request_head head, const cell_batch& cells);
  bool serve_park(channel_state& at, u32 slot);
  [[nodiscard]] bool has_applied_ring(channel_state& at, u32 end);
  void ask_parked(channel_state& at, u32 slot);
  void withdraw_park(channel_state& at, u32 slot);
  void answer_park(channel_state& at, u32 slot, reply answer);
  static void answer_call(channel_state& at, u32 slot, u32 cell, reply answer);
  std::optional<reply> ask(channel_state& at, u32 handle, const request& asked, reply_address from);
  void check_each_for_fault();
  void take_faults(channel_state& at);
  u32 take_run(channel_state& at, u32 handle);
  void take_one(channel_state& at, line seen);
  failure apply_post(const channel_state& at, line seen);
  std::optional<failure> sweep_ring(channel_state& at);
  void run_undos();
  void run_sequels();

  void check_for_fault(channel_state& at) {
    if ((wire_load(&at.wire->fault) | wire_load(&at.wire->foreign_fault)) != 0) take_faults(at);
  }

  /// Looks for a fault only once the request has been read, so that none that followed it is
  /// served.
  [[nodiscard]] u64 find_refusal(channel_state& at, op code) {
    // A CPU thread may use several channels, and have given up on a write through another.
    if (code.has(op::after_faults)) {
      check_each_for_fault();
    } else {
      check_for_fault(at);
    }
    return refusal_of(at);
  }

  [[nodiscard]] u64 refusal_of(const channel_state& at) const {
    return at.refusal != 0 ? at.refusal : load(&region_.header.abort);
  }

  void serve_cells(channel_state& at, u32 slot, request_head head, const cell_batch& cells) {
    if (find_refusal(at, head.code) != 0 || !handler_.serve_all(head.handle, head.code, cells))
      serve_each_cell(at, slot, head, cells);
  }

  /// Makes the requests that follow from answers, which services give in the middle of a step.
  void follow_up() {
    if (!undos_.empty()) run_undos();
    if (!sequels_.empty()) run_sequels();
  }

  region& region_;
  request_handler& handler_;
  fault_handler& faults_;
  u32 machine_;
  std::vector<channel_state> channels_;
  std::vector<u32> connected_;
  std::vector<u32> warm_;  // those of them that were used lately
  std::vector<undo> undos_;
  std::vector<reply_address> sequels_;
  std::size_t cursor_ = 0;
  u32 lap_ = 0;  // of the cursor, which decides the part of a channel's slots that it reads
  u64 requests_found_ = 0;  // since all the slots of a channel were read
  bool was_busy_ = false;
};

}  // namespace usher::detail
