#include "primitives/array_kernels.hpp"
#include "primitives/atomic_kernels.hpp"
#include "primitives/crowd_kernels.hpp"
#include "support/instantiate.cuh"

namespace test {

USHER_TEST_KERNEL(caller<std::int32_t>);
USHER_TEST_KERNEL(caller<std::uint32_t>);
USHER_TEST_KERNEL(caller<std::int64_t>);
USHER_TEST_KERNEL(caller<std::uint64_t>);
USHER_TEST_KERNEL(caller<float>);
USHER_TEST_KERNEL(caller<double>);
USHER_TEST_KERNEL(take_ticket);
USHER_TEST_KERNEL(swap_through_sizes);
USHER_TEST_KERNEL(add_spread<std::int32_t>);
USHER_TEST_KERNEL(add_spread<double>);
USHER_TEST_TEAM_KERNEL(wait_for_value);
USHER_TEST_TEAM_KERNEL(follow_cached);
USHER_TEST_TEAM_KERNEL(add_then_look);
USHER_TEST_TEAM_KERNEL(send_checksummed);
USHER_TEST_KERNEL(add_as_crowd<std::int32_t>);
USHER_TEST_KERNEL(add_as_crowd<u64>);
USHER_TEST_KERNEL(last_one_reads);
USHER_TEST_KERNEL(inspect_strips);
USHER_TEST_TEAM_KERNEL(add_until_failure);
USHER_TEST_KERNEL(accumulate_at_random<int>);
USHER_TEST_KERNEL(accumulate_at_random<u64>);
USHER_TEST_KERNEL(accumulate_at_random<float>);
USHER_TEST_KERNEL(accumulate_at_random<double>);
USHER_TEST_KERNEL(accumulate_near_end<int>);
USHER_TEST_KERNEL(accumulate_near_end<u64>);
USHER_TEST_KERNEL(accumulate_index<u64>);
USHER_TEST_TEAM_KERNEL(reduce_arrays<float>);
USHER_TEST_TEAM_KERNEL(reduce_arrays<std::int64_t>);

}  // namespace test
