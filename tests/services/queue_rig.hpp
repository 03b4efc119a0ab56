// One machine's queue service, and what its participants would do to it.
#pragma once

#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

#include "services/queue_service.hpp"

namespace usher::detail {

class queue_rig {
 public:
  explicit queue_rig(u32 machine = 0, std::optional<u32> parent = {}, u64 capacity = 1 << 20)
      : machine_{machine},
        logic{{{.kind = "work_queue",
                .element_bytes = sizeof(u32),
                .size = capacity,
                .pinned_bytes = pinned},
               reinterpret_cast<char*>(memory_.data()),
               parent,
               machine,
               &participants}} {}

  [[nodiscard]] queue_status published() const { return unpack_queue_status(memory_[0].first); }
  [[nodiscard]] caller_id id(u32 who) const { return make_caller(machine_, who); }

  reply ask(u32 who, op code, u64 value = 0, u32 index = 0) {
    return logic.handle({code, false, id(who), {index, value}}, 0, out).value_or(reply{errc::busy});
  }

  void post(u32 who, queue_post kind, u64 value = 0) {
    if (logic.post(id(who), static_cast<u32>(kind), value, out) != errc::ok) {
      throw std::logic_error{"the queue refused a post"};
    }
  }

  errc push(u32 who, std::span<const u32> tasks, sender right, u32 token = 0,
            u32 destination = anywhere) {
    const reply chunk =
        ask(who, queue_op::reserve,
            pack(reservation{static_cast<u32>(tasks.size()), destination, right, false, token}));
    if (chunk.code != errc::ok) return chunk.code;
    std::memcpy(address(chunk.value), tasks.data(), tasks.size_bytes());
    post(who, queue_post::submit, chunk.value);
    return errc::ok;
  }

  /// Takes a parcel, and with it a credit, if there is one.
  std::vector<u32> take(u32 who, u32 round = first_round) {
    const reply answer = ask(who, queue_op::take, pack(take_request{round, 64, 64}));
    if (answer.code != errc::ok) return {};
    const delivery got = unpack_delivery(answer.value);
    std::vector<u32> tasks(got.count);
    std::memcpy(tasks.data(), address(got.chunk), tasks.size() * sizeof(u32));
    post(who, queue_post::release, got.chunk);
    return tasks;
  }

  errc settle(u32 who, u32 credits) { return ask(who, queue_op::settle, 0, credits).code; }

 private:
  static constexpr u64 pinned = u64{4} * chunk_bytes;

  char* address(u64 chunk) {
    return reinterpret_cast<char*>(memory_.data()) + status_bytes + chunk * chunk_bytes;
  }

  u32 machine_;

  std::vector<line> memory_ = std::vector<line>((status_bytes + pinned) / sizeof(line));

 public:
  roster participants{.expected = ~u64{0}};
  queue_service logic;
  effects out;
};

}  // namespace usher::detail
