#include "backends/cuda_read_buffers.hpp"

#include <utility>

#include "backends/backend.hpp"

namespace usher::detail {

std::shared_ptr<char> read_buffers::borrow(u64 bytes) {
  std::unique_lock lock{mutex_};
  void* buffer = nullptr;
  if (!unused_.empty()) {
    buffer = unused_.back();
    unused_.pop_back();
  } else if (bytes <= largest_view / 2) {
    const auto pageable = std::make_shared<std::vector<char>>(bytes);
    return {pageable, pageable->data()};
  } else {
    unused_.reserve(count_ + 1);  // so that giving it back cannot throw
    const relaxed_capture relaxed;
    const current_context scope{context_};
    USHER_CU(cuMemHostAlloc, &buffer, largest_view, 0);
    ++count_;
  }
  lock.unlock();
  return {static_cast<char*>(buffer), [this](char* returned) {
            const std::lock_guard again{mutex_};
            unused_.push_back(returned);
          }};
}

void read_buffers::free_all() noexcept {
  const std::lock_guard lock{mutex_};
  for (char* buffer : std::exchange(unused_, {}))
    quietly_in(context_, {}, [buffer] { USHER_TRY_CU(cuMemFreeHost, buffer); });
}

}  // namespace usher::detail
