// Pinned memory through which the host reads a GPU's arrays. A copy to pageable memory is several
// times slower, and slower still when threads make them side by side.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "backends/cuda_driver.hpp"

namespace usher::detail {

class read_buffers {
 public:
  explicit read_buffers(CUcontext context) : context_{context} {}

  /// Room for up to `largest_view` bytes, until the result is gone. The first large request that
  /// finds no pinned buffer free makes one, and they are all kept.
  std::shared_ptr<char> borrow(u64 bytes);

  /// It waits for the card's kernels, if there is anything to free. No buffer may be borrowed.
  void free_all() noexcept;

 private:
  CUcontext context_;
  std::mutex mutex_;
  std::vector<char*> unused_;
  std::size_t count_ = 0;
};

}  // namespace usher::detail
