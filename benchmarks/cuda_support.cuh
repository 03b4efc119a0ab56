// Memory and launches for the cases that use kernels of their own.
#pragma once

#include <cuda_runtime.h>

#include <cstring>
#include <memory>
#include <stdexcept>
#include <vector>

#include "harness.hpp"

namespace bench {

inline void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error{cudaGetErrorString(result)};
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
      launch(p);
      check(cudaGetLastError());
      p.watch(p.stream());
    }
    for (const usher::participant& p : parts) p.wait();
  });
}

}  // namespace bench
