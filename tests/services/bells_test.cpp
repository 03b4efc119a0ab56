// The bells that wake CPU threads as their tickets come near their turn.
#include <usher/detail/ticket_lock.hpp>

#include "support/catch.hpp"

namespace usher::detail {
namespace {

TEST_CASE("a sleeper's bell rings as it comes near the front, at its turn, and not between") {
  constexpr u32 awake = 5;
  const int where = 0;
  const bell_set waiting{lasting_bells(), &where, awake};
  const u32 ticket = GENERATE(100U, (1U << 24) + 2, 2U);
  for (u32 ahead = awake + 3; ahead != ~0U; --ahead) {
    CAPTURE(ticket, ahead);
    const u32 heard = listen_for_bell(waiting, ticket);
    announce_turn(waiting, (ticket - ahead) % (1U << 24));
    CHECK((listen_for_bell(waiting, ticket) != heard) == (ahead == awake || ahead == 0));
  }
}

}  // namespace
}  // namespace usher::detail
