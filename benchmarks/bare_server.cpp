// It serves the slots in turn and borrows the arbiter's vector accesses, so that the baseline lacks
// no trick that usher has.
#include "bare_server.hpp"

#include <bit>

#include "harness.hpp"
#include "support/processor.hpp"

namespace bench {
namespace {

using namespace usher::detail;

/// Answers a slot if all its lanes have arrived.
template <unsigned Lanes>
bool serve(echo_slot& at, u64 trip) {
  word_pair asked[Lanes];
  word_pair wrong{};
  for (unsigned lane = 0; lane < Lanes; ++lane) {
    asked[lane] = load_pair(at.requests[lane]);
    wrong |= asked[lane] ^ word_pair { trip << 32, trip << 32 };
  }
  if ((wrong[0] | wrong[1]) >> 32 != 0) return false;
  for (unsigned lane = 0; lane < Lanes; ++lane)
    store_pair(at.replies[lane], asked[lane] + word_pair{1, 1});
  return true;
}

template <unsigned Lanes>
void serve_in_turn(std::span<echo_slot> slots, u64 trips) {
  constexpr u64 requests_ahead = 6;
  constexpr u64 replies_ahead = 3;
  const auto slot_of = [slots](u64 turn) -> echo_slot& { return slots[turn & (slots.size() - 1)]; };
  const auto trip_of = [bits = std::countr_zero(slots.size())](u64 turn) {
    return (turn >> bits) + 1;
  };
  const auto has_come = [&](u64 turn) {
    return wire_load(&slot_of(turn).requests[Lanes - 1].second) >> 32 == trip_of(turn);
  };
  const u64 start = nanoseconds();
  for (u64 turn = 0, passes = 1; turn != trips * slots.size(); ++passes) {
    u64 end = turn;
    while (end - turn < (slots.size() + 1) / 2 && has_come(end)) ++end;
    for (u64 requests = turn, replies = turn; turn != end; ++turn) {
      for (; requests < smaller(end, turn + requests_ahead); ++requests) {
        for (unsigned lane = 0; lane < Lanes; lane += 4)
          prefetch(&slot_of(requests).requests[lane]);
      }
      for (; replies < smaller(end, turn + replies_ahead); ++replies) {
        for (unsigned lane = 0; lane < Lanes; lane += 4)
          prefetch_to_write(&slot_of(replies).replies[lane]);
      }
      if (!serve<Lanes>(slot_of(turn), trip_of(turn))) break;
    }
    if (passes % 65536 == 0 && nanoseconds() - start > echo_patience) return;
  }
}

}  // namespace

void serve_echoes(std::span<echo_slot> slots, bool whole_warps, std::uint64_t trips) {
  (whole_warps ? serve_in_turn<32> : serve_in_turn<1>)(slots, trips);
}

}  // namespace bench
