#include "primitives/queue_kernels.hpp"
#include "support/instantiate.cuh"

namespace test {

USHER_TEST_KERNEL(produce_nodes);
USHER_TEST_TEAM_KERNEL(drain_tree<usher::task_scope::thread>);
USHER_TEST_TEAM_KERNEL(drain_tree<usher::task_scope::warp>);
USHER_TEST_TEAM_KERNEL(drain_tree<usher::task_scope::block>);
USHER_TEST_TEAM_KERNEL(drain_tree_for);
USHER_TEST_TEAM_KERNEL(consume_tree);
USHER_TEST_TEAM_KERNEL(split_parcels<1>);
USHER_TEST_TEAM_KERNEL(split_parcels<7>);
USHER_TEST_TEAM_KERNEL(split_parcels<33>);
USHER_TEST_TEAM_KERNEL(split_parcels<256>);
USHER_TEST_TEAM_KERNEL(work_slowly);

}  // namespace test
