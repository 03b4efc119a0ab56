#pragma once

#include <cstdint>

namespace gpu_test {

/// The calling thread's number in a one-dimensional grid of blocks of any shape.
__device__ inline std::uint64_t thread_index() {
  const unsigned in_block = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  return std::uint64_t{blockIdx.x} * blockDim.x * blockDim.y * blockDim.z + in_block;
}

}  // namespace gpu_test
