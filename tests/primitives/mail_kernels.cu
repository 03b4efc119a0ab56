#include "primitives/mail_kernels.hpp"
#include "support/instantiate.cuh"

namespace test {

USHER_TEST_TEAM_KERNEL(send_letters<1>);
USHER_TEST_TEAM_KERNEL(send_letters<4>);
USHER_TEST_TEAM_KERNEL(send_letters<12>);
USHER_TEST_TEAM_KERNEL(send_letters<40>);
USHER_TEST_TEAM_KERNEL(send_letters<256>);
USHER_TEST_TEAM_KERNEL(point_at_data);
USHER_TEST_TEAM_KERNEL(breed);
USHER_TEST_TEAM_KERNEL(wait_for_sibling);
USHER_TEST_TEAM_KERNEL(pass_words);
USHER_TEST_KERNEL(update_elements<int>);
USHER_TEST_KERNEL(update_elements<u64>);
USHER_TEST_KERNEL(update_elements<float>);
USHER_TEST_KERNEL(update_elements<double>);
USHER_TEST_KERNEL(update_bits);

}  // namespace test
