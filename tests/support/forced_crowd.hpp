// Makes a GPU's adds to arrays take strips, however slowly its kernel runs.
#pragma once

#include <cuda_runtime.h>

#include <usher/usher.hpp>

namespace test {

class forced_crowd {
 public:
  /// No kernel may be running. If CUDA refuses a call here, `took_strips` is false.
  forced_crowd(usher::arbiter& arbiter, const usher::participant& gpu) {
    const usher::atomic<int> any{arbiter};
    self_ = usher::detail::access::object_of(any).bind(gpu).to.self;
    cudaMemset(&self_->crowds, 1, sizeof self_->crowds);
    cudaDeviceSynchronize();
  }

  [[nodiscard]] bool took_strips() const {
    std::uint64_t users = 0;
    cudaMemcpy(&users, &self_->strip_users, sizeof users, cudaMemcpyDeviceToHost);
    return users != 0;
  }

 private:
  usher::detail::local_state* self_;
};

}  // namespace test
