// The CUDA calls that samples make for themselves. Only a .cu file includes this.
#pragma once

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#include <usher/usher.hpp>

namespace sample {

#if defined(__CUDACC__)
inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error{cudaGetErrorString(result)};
}

/// Loads a kernel now. Left to its first launch, loading could wait for kernels that are running.
template <class Kernel>
void load_kernel(Kernel* kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
}

using stream = std::shared_ptr<CUstream_st>;

/// A stream in the context that is current.
inline stream make_stream() {
  cudaStream_t made = nullptr;
  check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking));
  return {made, cudaStreamDestroy};
}
#endif

/// An array in a participant's own memory: its GPU's, or the heap. It is copied in order with the
/// participant's launches, and a copy is complete after `join`.
template <class T>
class local_array {
 public:
  local_array(usher::participant owner, std::size_t size) : owner_{std::move(owner)} {
#if defined(__CUDACC__)
    if (owner_.is_gpu()) {
      const usher::context_scope scope = owner_.make_current();
      check(cudaMalloc(&data_, size * sizeof(T)));
      on_gpu_ = {data_, cudaFree};
      return;
    }
#endif
    on_heap_.resize(size);
    data_ = on_heap_.data();
  }

  local_array(local_array&& other) noexcept = default;

  [[nodiscard]] T* data() const { return data_; }

  /// Copies between the host's memory and a part of this array, in either direction.
  void copy(T* to, const T* from, std::size_t count) const {
#if defined(__CUDACC__)
    if (owner_.is_gpu()) {
      const usher::context_scope scope = owner_.make_current();
      check(cudaMemcpyAsync(to, from, count * sizeof(T), cudaMemcpyDefault, owner_.stream()));
      return;
    }
#endif
    owner_.wait();
    std::copy_n(from, count, to);
  }

  /// Waits for the participant's copies and launches.
  void join() const {
#if defined(__CUDACC__)
    if (owner_.is_gpu()) {
      check(cudaStreamSynchronize(owner_.stream()));
      return;
    }
#endif
    owner_.wait();
  }

 private:
  usher::participant owner_;
  std::vector<T> on_heap_;
  std::shared_ptr<T> on_gpu_;
  T* data_ = nullptr;
};

}  // namespace sample
