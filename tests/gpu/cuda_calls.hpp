// The CUDA runtime calls that a user's program makes around usher.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <stdexcept>

#include <usher/participant.hpp>

namespace gpu_test {

inline void check_cuda(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error{cudaGetErrorString(result)};
}

struct grid {
  unsigned blocks;
  dim3 block{256};
  std::size_t shared_bytes = 0;

  [[nodiscard]] std::uint64_t threads() const {
    return std::uint64_t{blocks} * block.x * block.y * block.z;
  }
};

/// Launches a kernel whose only parameter is `job`, in the context that is current.
template <class Job>
void enqueue(const void* kernel, const grid& shape, Job job, cudaStream_t stream) {
  void* argument = &job;
  check_cuda(cudaLaunchKernel(kernel, dim3{shape.blocks}, shape.block, &argument,
                              shape.shared_bytes, stream));
}

/// Launches it on a participant's stream, and puts it under `wait`.
template <class Job>
void start(const usher::participant& who, const void* kernel, const grid& shape, const Job& job) {
  const usher::context_scope scope = who.make_current();
  enqueue(kernel, shape, job, who.stream());
  who.watch(who.stream());
}

inline unsigned attribute(cudaDeviceAttr which) {
  int value = 0;
  check_cuda(cudaDeviceGetAttribute(&value, which, 0));
  return static_cast<unsigned>(value);
}

using owned_stream = std::shared_ptr<CUstream_st>;

inline owned_stream make_stream() {
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

}  // namespace gpu_test
