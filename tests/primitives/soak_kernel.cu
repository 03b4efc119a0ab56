#include "primitives/soak_kernel.hpp"
#include "support/instantiate.cuh"

namespace test {

USHER_TEST_TEAM_KERNEL(soak::kernel);

}  // namespace test
