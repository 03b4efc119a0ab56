// The kernels of ranges that check_registers.sh counts.
#include <usher/usher.hpp>

__global__ void sum_range(usher::work_range_ref range, std::uint64_t* total) {
  std::uint64_t sum = 0;
  range.for_each([&](std::uint64_t index) { sum += index; });
  *total = sum;
}

__global__ void sum_step(usher::work_range_ref range, usher::barrier_ref meeting,
                         std::uint64_t* total) {
  std::uint64_t sum = 0;
  range.for_each(usher::team::grid(), meeting, [&](std::uint64_t index) { sum += index; });
  *total = sum;
}
