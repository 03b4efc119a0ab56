// Everything that the arbiter's thread decides, with no thread of its own: it passes requests to
// services, and their replies, letters and marks to where they go.
#pragma once

#include <array>
#include <bitset>
#include <map>
#include <optional>
#include <vector>

#include <usher/snapshot.hpp>

#include "engine/directory.hpp"
#include "engine/switchboard.hpp"
#include "engine/trace.hpp"

namespace usher::detail {

/// This machine's neighbours in the tree of an MPI run.
struct neighbours {
  std::optional<u32> parent{};
  std::vector<u32> children{};
};

class hub final : public request_handler {
 public:
  hub(region& shared, neighbours tree, trace_writer* trace);

  [[nodiscard]] switchboard& slots() { return slots_; }

  /// Starts and stops serving a process.
  void seat(u32 number);
  void unseat(u32 number, bool failed);

  /// Takes letters from a neighbouring machine.
  void receive(u32 machine, std::span<const std::byte> letters);

  /// Letters that wait to be sent, by machine.
  [[nodiscard]] std::map<u32, byte_vector>& post_bag() { return post_bag_; }

  /// Tells the neighbours of an abort, once.
  void spread_abort();

  /// Tells the parent of progress since the last report, or it might take a wait for a stall.
  void report_progress();

  [[nodiscard]] u64 changes() const { return out_.changes; }
  [[nodiscard]] bool is_stuck() const;
  [[nodiscard]] snapshot take_snapshot() const;

  std::optional<reply> serve(u32 handle, const request& asked, ticket from) override;
  bool serve_all(u32 handle, op code, const cell_batch& cells) override;
  errc post(u32 handle, caller_id from, u32 index, u64 value) override;
  void withdraw(u32 handle, ticket waiting) override;
  void fail(u32 channel_index, failure cause) override;

 private:
  struct tenancy {
    u32 seat;
    u64 workers;
  };

  /// Runs one step of an object's service, and sends on what it said.
  template <class Step>
  void step(entry& object, Step run) {
    if (trace_ != nullptr) out_.time = now();
    run(*object.logic);
    if (!out_.replies.empty() || !out_.letters.empty() || !out_.marks.empty()) dispatch(object);
  }

  void dispatch(const entry& object);
  void answer(const entry& object, ticket to, reply with);
  void part(caller_id who, bool failed);
  void dismiss(u32 channel_index, failure cause, bool failed);

  // hub_control.cpp
  reply control(u32 seat_number);
  reply obey(u32 seat_number, const control_request& asked, control_box& box);
  entry& open(const std::string& name, const object_spec& spec, bool per_machine);
  void close(entry& object, u32 seat_number);
  u32 attach(u32 seat_number, const control_request& asked);
  [[nodiscard]] u32 own_channel(u32 seat_number, u32 channel_index) const;
  reply copy_snapshot(u32 seat_number, u64 from, control_box& box);

  // hub_letters.cpp
  void send(u32 machine, const letter::fixed_part& head, std::span<const std::byte> body = {});
  void hurry();
  void read_abort(const letter& arrived);
  void read_letter(letter& arrived);
  void read_object_letter(entry& object, letter& arrived);
  void ask_parent_to_open(const entry& object);
  void open_for_child(const letter& arrived);
  void admit_child(entry& object, u32 machine);
  void note_opened(entry& object, const letter& arrived);

  region& region_;
  neighbours tree_;
  trace_writer* trace_;
  directory objects_;
  switchboard slots_;
  outbox out_;
  std::array<std::optional<tenancy>, max_participants> tenants_{};
  std::bitset<max_channels> failed_;
  u32 next_participant_ = 0;
  u64 progress_reported_ = 0;
  std::array<byte_vector, max_processes> snapshots_{};
  std::map<u32, byte_vector> post_bag_;
  bool abort_spread_ = false;
};

/// A reply to a letter goes back to its machine, under the letter's number.
constexpr ticket make_remote_ticket(u32 machine, u64 number) {
  return remote_ticket | u64{machine} << 44 | number;
}

snapshot read_snapshot(std::span<const std::byte> bytes);

}  // namespace usher::detail
