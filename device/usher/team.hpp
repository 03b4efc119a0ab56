// All the threads of one launch.
#pragma once

#include <usher/detail/platform.hpp>

namespace usher {

/// The threads of one launch on one participant: a kernel's grid, or a CPU participant's threads.
/// `participant::launch_team` passes one; a kernel of your own calls `team::grid()`.
class team {
 public:
#if defined(__CUDACC__)
  /// The calling kernel's grid.
  __device__ static team grid() {
    return {blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z),
            gridDim.x * gridDim.y * gridDim.z};
  }
#endif

  /// This thread's number, from 0 to `size() - 1`.
  [[nodiscard]] USHER_INLINE detail::u64 rank() const {
    return detail::u64{block_} * detail::block::size() + detail::block::rank();
  }

  /// The number of threads.
  [[nodiscard]] USHER_INLINE detail::u64 size() const {
    return detail::u64{blocks_} * detail::block::size();
  }

 private:
  friend struct detail::access;
  friend class barrier_ref;
  USHER_INLINE team(detail::u32 block, detail::u32 blocks) : block_{block}, blocks_{blocks} {}

  detail::u32 block_;
  detail::u32 blocks_;
};

}  // namespace usher
