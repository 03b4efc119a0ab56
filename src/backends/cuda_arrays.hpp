// A GPU participant's memory for users' arrays.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backends/cuda_driver.hpp"

namespace usher::detail {

class device_arrays {
 public:
  explicit device_arrays(CUcontext context) : context_{context} {}

  /// The memory counts as released once the result and its copies are gone.
  std::shared_ptr<char> allocate(u64 bytes);

  void upload(char* to, const void* from, u64 bytes);
  void download(void* to, const char* from, u64 bytes);

  /// It never waits: an allocation may be blocked behind a kernel.
  [[nodiscard]] bool may_have_released() const;

  /// These two wait for the card's kernels, if there is anything to free.
  void free_released() noexcept;
  void free_all() noexcept;

 private:
  template <class Copy>
  void transfer(Copy copy);

  CUcontext context_;
  mutable std::mutex mutex_;
  CUstream stream_ = nullptr;  // not the participant's, where a copy would wait for its kernels
  std::map<CUdeviceptr, std::weak_ptr<char>> arrays_;
};

}  // namespace usher::detail
