// What a barrier does on every machine: it keeps arrivals in line, its own and its children's, and
// lets them go from the front. A child's arrivals keep their order, so a count says which are
// meant.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "services/service.hpp"
#include "services/wait_line.hpp"

namespace usher::detail {

/// One party's arrival, as it travels between machines.
struct arrival {
  caller_id who;
  u32 kind;  // see reduction_kind
  u64 value;
};

class barrier_line : public service {
 public:
  std::optional<reply> handle(const request& asked, ticket from, outbox& out) final;
  void withdraw(ticket waiting, outbox& out) final { waiting_.withdraw(waiting, out); }
  void part(caller_id who, bool failed, outbox& out) override;
  void welcome(u32 machine, outbox& out) final;
  void receive(letter& arrived, outbox& out) override;
  [[nodiscard]] occupancy describe() const override;

 protected:
  struct place {
    arrival party;
    std::optional<u32> child;  // the machine that it came through
    bool will_ask = false;     // its caller is not waiting here, and will ask for the result
  };

  /// Called when the line has grown.
  virtual void advance(outbox& out) = 0;

  /// Lets the first `count` arrivals go.
  void release(std::size_t count, reply result, outbox& out);

  /// Fails every arrival that is in line or yet to come, here and on the machines below.
  void break_with(reply cause, outbox& out);

  [[nodiscard]] const std::deque<place>& in_line() const { return line_; }
  [[nodiscard]] bool is_broken() const { return broken_.has_value(); }

 private:
  struct kept_result {
    caller_id who;
    reply result;
  };

  std::optional<reply> await(const request& asked, ticket from, outbox& out);

  std::deque<place> line_;
  u64 first_ = u64{0} - 4;           // the front's number; every run sees it wrap
  std::map<u64, kept_result> kept_;  // by the number of an arrival that is yet to be asked after
  std::optional<reply> broken_;
  std::set<u32> children_;
  wait_line waiting_;  // each entry's value is the number of its arrival
};

}  // namespace usher::detail
