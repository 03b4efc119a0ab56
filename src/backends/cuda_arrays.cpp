#include "backends/cuda_arrays.hpp"

#include <algorithm>
#include <utility>

namespace usher::detail {
namespace {

constexpr auto is_released = [](const auto& entry) { return entry.second.expired(); };

}  // namespace

std::shared_ptr<char> device_arrays::allocate(u64 bytes) {
  const relaxed_capture relaxed;
  const current_context scope{context_};
  const std::lock_guard lock{mutex_};
  if (stream_ == nullptr) USHER_CU(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
  CUdeviceptr address = 0;
  USHER_CU(cuMemAlloc, &address, bytes);
  std::shared_ptr<char> memory{bit_cast<char*>(address), [](const char* /*released*/) {}};
  arrays_[address] = memory;
  return memory;
}

template <class Copy>
void device_arrays::transfer(Copy copy) {
  const relaxed_capture relaxed;
  const current_context scope{context_};
  copy();
  USHER_CU(cuStreamSynchronize, stream_);
}

void device_arrays::upload(char* to, const void* from, u64 bytes) {
  transfer([&] { USHER_CU(cuMemcpyHtoDAsync, bit_cast<CUdeviceptr>(to), from, bytes, stream_); });
}

void device_arrays::download(void* to, const char* from, u64 bytes) {
  transfer([&] { USHER_CU(cuMemcpyDtoHAsync, to, bit_cast<CUdeviceptr>(from), bytes, stream_); });
}

bool device_arrays::may_have_released() const {
  const std::unique_lock lock{mutex_, std::try_to_lock};
  return !lock || std::ranges::any_of(arrays_, is_released);
}

void device_arrays::free_released() noexcept {
  for (;;) {
    std::unique_lock lock{mutex_};
    const auto found = std::ranges::find_if(arrays_, is_released);
    if (found == arrays_.end()) return;
    const CUdeviceptr address = arrays_.extract(found).key();
    lock.unlock();
    quietly_in(context_, {}, [address] { USHER_TRY_CU(cuMemFree, address); });
  }
}

void device_arrays::free_all() noexcept {
  {
    const std::lock_guard lock{mutex_};
    for (auto& [address, user] : arrays_) user.reset();
    if (stream_ != nullptr)
      quietly_in(context_, {},
                 [this] { USHER_TRY_CU(cuStreamDestroy, std::exchange(stream_, nullptr)); });
  }
  free_released();
}

}  // namespace usher::detail
