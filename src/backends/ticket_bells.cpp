// The bells on which CPU threads sleep while their turn is far off. See ticket_lock.hpp.
//
// A bell is a word, which is odd while a thread listens and rises with each ring. Tickets share
// bells, which costs only a needless waking.
#include <array>
#include <atomic>
#include <chrono>

#include <usher/detail/ticket_lock.hpp>

#include "support/os_threads.hpp"

namespace usher::detail {
namespace {

constexpr u32 bell_bits = 12;

u32* bell_for(bell_set set, u32 ticket) {
  const u64 first = reinterpret_cast<u64>(set.address) * 0x9e37'79b9'7f4a'7c15 >> (64 - bell_bits);
  return &set.bells[(first + ticket) & low_bits(bell_bits)];
}

void ring(u32* bell) {
  if (load(bell) % 2 == 0) return;
  fetch_add(bell, 1U);
  os::wake_sleepers(bell);
}

}  // namespace

// A participant keeps this address, so that every copy of the library in a process uses one set.
u32* lasting_bells() {
  static constinit std::array<u32, 1U << bell_bits> bells{};
  return bells.data();
}

u32 listen_for_bell(bell_set set, u32 ticket) {
  return std::atomic_ref{*bell_for(set, ticket)}.fetch_or(1) | 1;
}

void sleep_until_bell(bell_set set, u32 ticket, u32 heard) {
  os::sleep_while(bell_for(set, ticket), heard, std::chrono::milliseconds{25});
}

void ring_bells(bell_set set, u32 served) {
  ring(bell_for(set, served + set.awake));
  // That look may pass the caller's store, and miss a new listener. This one comes turns later.
  ring(bell_for(set, served));
}

}  // namespace usher::detail
