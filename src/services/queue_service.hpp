// A work queue: its rounds, its credits and its status line. See queue_protocol.hpp for the
// invariants.
#pragma once

#include <bitset>
#include <map>

#include "services/kind.hpp"
#include "services/queue_pipes.hpp"
#include "services/queue_report.hpp"
#include "services/queue_tree.hpp"
#include "services/round_vote.hpp"
#include "services/task_pool.hpp"

namespace usher::detail {

class queue_service final : public service {
 public:
  explicit queue_service(const service_setup& setup);

  std::optional<reply> handle(const request& asked, reply_address from, effects& out) override;
  errc post(caller_id from, u32 index, u64 value, effects& out) override;
  void add_member(caller_id who, effects& out) override;
  void on_caller_gone(caller_id who, bool failed, effects& out) override;
  void on_caller_replaced(caller_id who) override;
  void on_child_opened(u32 machine, effects& out) override;
  void receive(letter& arrived, effects& out) override;
  reply transfer(bulk_request asked, std::span<std::byte> into, effects& out) override;
  [[nodiscard]] occupancy describe() const override;

 private:
  using channel_set = std::bitset<max_channels>;

  struct account {
    u64 credits = 0;
    i64 visits = 0;    // entries less exits, which may be posted out of order
    i64 watchers = 0;  // host threads that wait for the round to end
    u64 idle_since = 0;
    u32 carried = 0;  // the tasks that it has announced for the next meeting
  };

  reply answer(const request& asked, effects& out);
  reply reserve(caller_id who, const reservation& wanted);
  reply take(caller_id who, const take_request& room, effects& out);
  reply wake(caller_id who, tray_head tray, effects& out);
  void lend_credit(caller_id who, effects& out);
  reply settle(caller_id who, u32 credits, u64 tasks_run, effects& out);
  void check_destinations(effects& out);
  void count_presence(caller_id who, i64 change, effects& out);
  void set_consumer(u32 channel, bool consumes);

  // queue_service_rounds.cpp
  reply reset(u32 round);
  reply next_round(effects& out);
  void note_carried(caller_id who, carried brought);
  u64 admit_carried(effects& out);
  void start_round(u32 round);
  reply list_piece(bulk_request asked, std::span<std::byte> into);

  /// Applies `close`, `cancel`, `finish` or `broken`, and tells the other machines.
  void apply_event(letter::kind news, u64 culprit, std::optional<u32> source, effects& out);

  // queue_service_status.cpp
  /// Draws the consequences of a step, and writes the status line.
  void update_status(effects& out);
  void publish(line status);
  void repeat_status(line status);
  [[nodiscard]] queue_phase phase() const;
  [[nodiscard]] bool is_idle() const;

  line* status_line_;
  line published_{};
  u32 stride_;
  u64 capacity_;
  // Tasks that leaving workers handed back, less those taken since. They would have stayed with
  // their workers if no budget had ended, so they do not count against the capacity.
  u64 handed_back_ = 0;
  std::vector<u32> handed_back_in_;  // how many each chunk had when it was last taken
  u32 machine_;
  bool spans_machines_;
  const roster& participants_;
  task_pool pool_;
  queue_pipes pipes_;
  u64 has_trays_ = 0;  // the receivers of the pipes' backlog, when no credit was last out
  queue_tree tree_;

  u32 round_ = first_round;
  u32* opened_rounds_;
  round_vote vote_;
  u32 opened_by_votes_ = 0;  // rounds since the last reset
  u64 version_ = 0;          // rises with each step that may have moved a task
  u64 listed_version_ = 0;
  std::vector<task_run> listed_;
  bool closed_ = false;
  bool cancelled_ = false;
  bool crowded_ = false;
  bool finished_ = false;
  std::optional<caller_id> culprit_;
  std::map<u32, caller_id> producers_;
  u32 last_token_ = 0U - 2;  // just below its wrap point

  channel_set members_;
  channel_set consumers_;  // participants with a ref, and host threads that came to take tasks
  u32 takers_ = 1;         // how many of those there are, or one
  channel_set present_;
  channel_set busy_;

  channel_set carriers_;        // those in `drain_rounds`, as of the last meeting
  channel_set next_carriers_;   // those that have announced themselves for the next
  bool must_stop_ = false;      // one of them has asked to
  bool was_cancelled_ = false;  // in this round, even if after its end

  std::array<account, max_channels> accounts_{};
  queue_report report_;
  u64 traced_depth_ = 0;
};

}  // namespace usher::detail
