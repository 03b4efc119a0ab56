// How a participant's failure becomes known.
#include <atomic>
#include <memory>
#include <thread>

#include <usher/detail/health.hpp>

#include "support/catch.hpp"

namespace usher::detail {

TEST_CASE("no thread learns of its participant's failure before the arbiter can") {
  constexpr u32 rounds = 20'000;
  constexpr failure cause{errc::out_of_range, no_object, 0};
  const bool both_fail = GENERATE(false, true);
  const auto self = std::make_unique<local_state>();
  const auto wire = std::make_unique<channel>();
  self->wire = wire.get();
  self->next_check = never;
  const port to{self.get(), wire.get(), no_object, 0, 0, 1};

  std::atomic<u32> begun = 0;
  std::atomic<u32> ended = 0;
  const auto await = [](const auto& condition) {
    for (u32 spins = 0; !condition(); ++spins) nap(spins, 0);
  };
  const std::jthread failing{[&] {
    for (u32 round = 1; round <= rounds; ++round) {
      await([&] { return begun == round; });
      record(to, cause);
      ended = round;
    }
  }};
  u32 early = 0;
  for (u32 round = 1; round <= rounds; ++round) {
    begun = round;
    await([&] { return (both_fail ? record(to, cause) : check_health(to)) != errc::ok; });
    if (wire_load(&wire->fault) == 0) ++early;
    await([&] { return ended == round; });
    self->failing = self->failed = wire->fault = 0;
  }
  CHECK(early == 0);
}

TEST_CASE("a push that fails its participant does not tell the other threads to try again") {
  const auto self = std::make_unique<local_state>();
  const auto wire = std::make_unique<channel>();
  self->wire = wire.get();
  const port to{self.get(), wire.get(), no_object, 0, 0, 1};
  record(to, {errc::full, no_object, 0});
  CHECK(check_health(to) == errc::out_of_memory);
  CHECK(unpack_failure(wire->fault).code == errc::full);
}

}  // namespace usher::detail
