// Stands in for an object that lives further up the tree of machines, and passes each request on
// by itself. Proxies that combine requests build on it.
#pragma once

#include <map>

#include "services/service.hpp"

namespace usher::detail {

class relay : public service {
 public:
  explicit relay(u32 parent) : parent_{parent} {}

  std::optional<reply> handle(const request& asked, ticket from, outbox& out) override;
  errc post(caller_id from, u32 index, u64 value, outbox& out) override;
  void withdraw(ticket waiting, outbox& out) override;
  void enrol(caller_id who, outbox& out) override;
  void receive(letter& arrived, outbox& out) final;

  /// Never stuck: only the object's own machine can tell a stall from work elsewhere.
  [[nodiscard]] occupancy describe() const override;

 protected:
  struct open_request {
    request asked;
    ticket from = 0;
  };

  /// Sends a request of the proxy's own, and returns its number, which rises from 1.
  u64 ask(const request& asked, outbox& out);

  /// The request is answered all the same, with `timed_out` if it was still waiting.
  void take_back(u64 number, outbox& out) const;

  [[nodiscard]] u64 last_asked() const { return last_number_; }

  /// The parent's answer to an `ask`.
  virtual void hear(u64 /*number*/, reply /*answer*/, outbox& /*out*/) {}

 private:
  u32 parent_;
  u64 last_number_ = 0;
  std::map<u64, open_request> pending_;
};

}  // namespace usher::detail
