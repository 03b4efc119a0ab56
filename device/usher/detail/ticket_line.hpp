// Waiting in a line of tickets, in a participant's own memory.
//
// If every CPU thread of a long line kept yielding, each turn would cost a switch to all of them.
// So only the first few stay awake. The others sleep on a bell, which is rung as they move up. A
// bell only shortens a sleep: a sleeper also wakes by itself, to look for failures.
#pragma once

#include <usher/detail/health.hpp>

namespace usher::detail {

/// What it takes to sleep in a line, or to wake others. It stays valid when the line is gone, which
/// the next holder may bring about at once.
struct ticket_line {
  u32* bells;
  const void* address;
  u32 awake;  // how far back a thread stays awake
};

/// The threads are spread over `siblings` lines, this one included, which share the cores.
USHER_INLINE ticket_line line_at([[maybe_unused]] port to, [[maybe_unused]] const void* address,
                                 [[maybe_unused]] u32 siblings) {
#if defined(__CUDA_ARCH__)
  return {};
#else
  return {to.self->bells, address, 1 + 2 * to.self->cores / siblings};
#endif
}

// In the library. Tickets count modulo 2^24.
#if !defined(__CUDACC_RTC__)
u32* lasting_bells();
u32 listen_for_bell(ticket_line line, u32 ticket);  // returns an odd number, which a ring changes
void sleep_until_bell(ticket_line line, u32 ticket, u32 heard);
void ring_bells(ticket_line line, u32 served);
#endif

/// Follows the store that gives the turn to the ticket `served`.
USHER_INLINE void announce_turn([[maybe_unused]] ticket_line line, [[maybe_unused]] u32 served) {
#if !defined(__CUDA_ARCH__)
  ring_bells(line, served);
#endif
}

/// The pause of a thread that has a ticket. The caller reads the line anew after each.
class ticket_waiter {
 public:
  USHER_INLINE ticket_waiter(ticket_line line, u32 ticket) : line_{line}, ticket_{ticket} {}

  /// Naps behind `ahead` holders, of about `each` nanoseconds on a GPU.
  USHER_INLINE errc pause(port to, u32 ahead, u32 each) {
#if !defined(__CUDA_ARCH__)
    // Threads that napped at the front would keep the line slow, and so keep napping.
    if (ahead != last_ahead_) wait_.stay_alert();
    last_ahead_ = ahead;
    // The line is read between listening and sleeping, so a turn that comes in between is seen or
    // rung for.
    const u32 heard = heard_;
    heard_ = has_paused() && ahead > line_.awake ? listen_for_bell(line_, ticket_) : 0;
    if (heard_ != 0) {
      if (heard == heard_) sleep_until_bell(line_, ticket_, heard);
      return check_health(to);
    }
#endif
    return wait_.pause(to, smaller(ahead - 1, 256U) * each + 20);
  }

  [[nodiscard]] USHER_INLINE bool has_paused() const { return wait_.rounds() != 0; }

 private:
  waiter wait_;
  [[maybe_unused]] ticket_line line_;
  [[maybe_unused]] u32 ticket_;
  [[maybe_unused]] u32 heard_ = 0;
  [[maybe_unused]] u32 last_ahead_ = 0;
};

}  // namespace usher::detail
