// Memory through which a process's threads read arrays from its GPUs. A copy to pageable memory is
// several times slower, and slower still when threads make them side by side. These buffers are
// pinned and unpinned with the region, since either step may wait for running kernels.
#pragma once

#include <atomic>
#include <bit>
#include <memory>
#include <vector>

#include <usher/detail/config.hpp>

#include "support/os.hpp"

namespace usher::detail {

class read_buffers {
 public:
  static constexpr u32 count = 8;
  static constexpr u64 bytes_each = 1 << 20;

  [[nodiscard]] const os::mapping& memory() const { return memory_; }

  /// Room for up to `bytes_each`, until the result is gone. It is pageable if all are in use.
  std::shared_ptr<char> borrow(u64 bytes) {
    for (u32 unused = unused_; unused != 0;) {
      const u32 bit = unused & (0 - unused);
      if (!unused_.compare_exchange_weak(unused, unused ^ bit)) continue;
      return {memory_.data() + static_cast<u64>(std::countr_zero(bit)) * bytes_each,
              [this, bit](const char* /*returned*/) { unused_ |= bit; }};
    }
    const auto pageable = std::make_shared<std::vector<char>>(bytes);
    return {pageable, pageable->data()};
  }

 private:
  os::mapping memory_{count * bytes_each};
  std::atomic<u32> unused_ = (1U << count) - 1;
};

}  // namespace usher::detail
