// Launches of nvcc's extended lambdas. Each adds the indices below `count` to `sum`, twice: with
// `launch`, and with `launch_team`.
#pragma once

#include <usher/usher.hpp>

namespace build_test {

using index_sum = usher::atomic_ref<std::uint64_t>;

void launch_portable_lambdas(const usher::participant& who, std::size_t count, index_sum sum);
void launch_device_lambdas(const usher::participant& who, std::size_t count, index_sum sum);

}  // namespace build_test
