#include "primitives/litmus_kernels.hpp"
#include "primitives/sync_kernels.hpp"
#include "support/instantiate.cuh"

namespace test {

USHER_TEST_KERNEL(take_locks);
USHER_TEST_KERNEL(use_permits);
USHER_TEST_KERNEL(visit_indices);
USHER_TEST_KERNEL(add_one);
USHER_TEST_KERNEL(read_counters);
USHER_TEST_TEAM_KERNEL(lock_as_block);
USHER_TEST_TEAM_KERNEL(compete);
USHER_TEST_TEAM_KERNEL(meet_and_look);
USHER_TEST_TEAM_KERNEL(meet_and_reduce<std::int32_t>);
USHER_TEST_TEAM_KERNEL(meet_and_reduce<std::uint64_t>);
USHER_TEST_TEAM_KERNEL(meet_and_reduce<float>);
USHER_TEST_TEAM_KERNEL(meet_and_reduce<double>);
USHER_TEST_TEAM_KERNEL(visit_chunks);
USHER_TEST_TEAM_KERNEL(pass_token);
USHER_TEST_TEAM_KERNEL(pass_task);

}  // namespace test
