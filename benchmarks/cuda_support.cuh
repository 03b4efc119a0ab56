// Memory and launches for the cases that use kernels of their own.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <stdexcept>
#include <vector>

#include "harness.hpp"

namespace bench {

using word = unsigned long long;

inline constexpr unsigned block_threads = 256;

/// Blocks that fill each multiprocessor, where it holds 2,048 threads.
inline unsigned full_grid(const usher::participant& p) { return p.multiprocessors() * 8; }

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error{cudaGetErrorString(result)};
}

/// Makes a participant's card current for a scope: a kernel cannot be launched into another card's
/// stream. Card 0 is current otherwise, so on one card this adds no call to what is timed.
class card_scope {
 public:
  explicit card_scope(const usher::participant& p) : switched_{p.device() != 0} {
    if (switched_) check(cudaSetDevice(p.device()));
  }
  ~card_scope() {
    if (switched_) cudaSetDevice(0);
  }
  card_scope(const card_scope&) = delete;
  card_scope& operator=(const card_scope&) = delete;

 private:
  bool switched_;
};

/// Loads kernels on each card now, since loading can block behind a kernel that waits for them.
template <class... Kernels>
void load_kernels(const std::vector<usher::participant>& parts, Kernels... kernels) {
  for (const usher::participant& p : parts) {
    const card_scope scope{p};
    cudaFuncAttributes unused{};
    (check(cudaFuncGetAttributes(&unused, kernels)), ...);
  }
}

template <class T>
using cuda_array = std::unique_ptr<T[], cudaError_t (*)(void*)>;

template <class T>
cuda_array<T> zeroed_on_device(std::size_t count) {
  T* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(T)));
  check(cudaMemset(memory, 0, count * sizeof(T)));
  check(cudaDeviceSynchronize());
  return {memory, &cudaFree};
}

template <class T>
cuda_array<T> zeroed_and_pinned(std::size_t count) {
  T* memory = nullptr;
  check(cudaHostAlloc(&memory, count * sizeof(T), cudaHostAllocMapped | cudaHostAllocPortable));
  std::memset(static_cast<void*>(memory), 0, count * sizeof(T));
  return {memory, &cudaFreeHost};
}

template <class T>
T read_back(const cuda_array<T>& on_device, std::size_t index = 0) {
  T value{};
  check(cudaMemcpy(&value, &on_device[index], sizeof value, cudaMemcpyDeviceToHost));
  return value;
}

/// A zeroed word in the memory of each card, which its partitions share.
class card_words {
 public:
  explicit card_words(const std::vector<usher::participant>& parts) {
    for (const usher::participant& p : parts) {
      if (words_.contains(p.device())) continue;
      const card_scope scope{p};
      words_.emplace(p.device(), zeroed_on_device<word>(1));
    }
  }

  [[nodiscard]] word* on(const usher::participant& p) const { return words_.at(p.device()).get(); }

  [[nodiscard]] word sum() const {
    word total = 0;
    for (const auto& [card, one] : words_) total += read_back(one);
    return total;
  }

  [[nodiscard]] word largest() const {
    word most = 0;
    for (const auto& [card, one] : words_) most = std::max(most, read_back(one));
    return most;
  }

 private:
  std::map<int, cuda_array<word>> words_;
};

/// Adds each thread's value to a word of device memory, for checking a result.
__device__ inline void add_to_total(unsigned long long* total, unsigned long long value) {
  for (int reach = 16; reach != 0; reach /= 2) value += __shfl_down_sync(~0U, value, reach);
  if (threadIdx.x % 32 == 0) atomicAdd(total, value);
}

/// Calls `launch(p)` for each participant, and returns the seconds until all their streams are
/// done.
template <class Launch>
double time_kernels(const std::vector<usher::participant>& parts, Launch launch) {
  return seconds_for([&] {
    for (const usher::participant& p : parts) {
      const card_scope scope{p};
      launch(p);
      check(cudaGetLastError());
      p.watch(p.stream());
    }
    for (const usher::participant& p : parts) p.wait();
  });
}

}  // namespace bench
