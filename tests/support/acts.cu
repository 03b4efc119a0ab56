#include "support/acts.hpp"
#include "support/instantiate.cuh"

namespace test {

USHER_TEST_TEAM_KERNEL(actor);

}  // namespace test
