// The part of `launch` that depends on the compiler.
#pragma once

#include <cstddef>

#include <usher/team.hpp>

#if defined(__CUDACC__)
#include <cuda_runtime.h>
#endif

namespace usher::detail {

// As a default template argument, this gives nvcc's and g++'s instances different symbols.
struct cuda_compiler {};
struct host_compiler {};

/// Adds a function that loads one kernel. Each GPU participant runs them all when it is attached,
/// because loading a kernel lazily can block behind another that is waiting for it.
bool register_kernel(void (*load)());

#if defined(__CUDACC__)
using this_compiler = cuda_compiler;

template <class Function>
__global__ void index_kernel(std::size_t count, Function function) {
  const std::size_t step = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) {
    function(std::size_t{i});
  }
}

template <class Function>
__global__ void team_kernel(Function function) {
  function(team::grid());
}

template <class Function, bool ForTeam>
struct kernel_for {
  static const void* address() {
    if constexpr (ForTeam) {
      return reinterpret_cast<const void*>(&team_kernel<Function>);
    } else {
      return reinterpret_cast<const void*>(&index_kernel<Function>);
    }
  }

  static void load() {
    cudaFuncAttributes attributes{};
    // A failure comes again at the launch, where it can be reported.
    if (cudaFuncGetAttributes(&attributes, address()) != cudaSuccess) cudaGetLastError();
  }

  static inline const bool registered = register_kernel(&load);
};

template <class Function>
inline constexpr bool runs_on_cpu = !__nv_is_extended_device_lambda_closure_type(Function);
#else
using this_compiler = host_compiler;

template <class Function>
inline constexpr bool runs_on_cpu = true;
#endif

}  // namespace usher::detail
