// The rig of the portable tests, on a machine with several cards.
#include "support/rig.hpp"

#include <cstdlib>

#include "driver/checked_machine.hpp"

namespace driver_test {
namespace {

TEST_CASE("between them, the rigs of the portable tests use every card") {
  const int cards = GENERATE(2, 3, 8);
  const checked_machine machine{static_cast<std::size_t>(cards)};
  setenv("USHER_TEST_ON", "gpu", 1);
  for (int used = 0; used < cards; used += 2) const test::rig two_partitions{{1, 1, 1}};
  unsetenv("USHER_TEST_ON");
  for (int device = 0; device < cards; ++device) {
    CAPTURE(cards, device);
    CHECK(stand_in::was_opened(device));
  }
}

}  // namespace
}  // namespace driver_test
