// The part of `launch` that depends on the compiler.
#pragma once

#include <cstddef>
#include <type_traits>

#include <usher/team.hpp>

#if defined(__CUDACC__)
#include <cuda_runtime.h>
#endif

namespace usher::detail {

// As a default template argument, this gives nvcc's and g++'s instances different symbols.
struct cuda_compiler {};
struct host_compiler {};

// And this does so for files with and without `--default-stream per-thread`.
struct legacy_default_stream {};
struct per_thread_default_stream {};

#if defined(CUDA_API_PER_THREAD_DEFAULT_STREAM)
using this_default_stream = per_thread_default_stream;
#else
using this_default_stream = legacy_default_stream;
#endif

// Each module may have a CUDA runtime of its own, which knows only that module's kernels and
// errors. But the loader makes one function of all that have one name. So whatever calls the
// runtime is a template on the kernel, or else on this.
namespace {  // NOLINT(misc-anonymous-namespace-in-header)
struct this_file {};
}  // namespace

/// Lists a function that loads one kernel, until the program or plugin that holds it is unloaded.
/// GPU participants run them all beforehand, because loading a kernel lazily can block behind
/// another that is waiting for it.
class kernel_registration {
 public:
  explicit kernel_registration(void (*load)());
  ~kernel_registration();
  kernel_registration(const kernel_registration&) = delete;
  kernel_registration& operator=(const kernel_registration&) = delete;

 private:
  u64 number_;
};

/// Returns the calling thread's last `cudaError_t`.
using last_error_reader = int (*)(bool clear);

template <class File>
last_error_reader last_error_of(host_compiler /*unused*/) {
  return nullptr;
}

// With relocatable device code, a kernel whose registers are capped cannot call a function of
// another file that takes more.
#if defined(__CUDACC_RDC__)
using this_register_cap = std::false_type;
#else
using this_register_cap = std::true_type;
#endif

#if defined(__CUDACC__)
using this_compiler = cuda_compiler;

template <class File>
last_error_reader last_error_of(cuda_compiler /*unused*/) {
  return [](bool clear) -> int { return clear ? cudaGetLastError() : cudaPeekAtLastError(); };
}

template <class Function>
__global__ void index_kernel(std::size_t count, Function function) {
  const std::size_t step = std::size_t{gridDim.x} * blockDim.x;
  for (std::size_t i = std::size_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) {
    function(std::size_t{i});
  }
}

template <class Function>
__global__ void team_kernel(Function function, port to) {
  function(team_on(team::grid(), to, nullptr));
}

/// The same in so few registers that a block of any size fits.
template <class Function>
__global__ void __launch_bounds__(1024) capped_team_kernel(Function function, port to) {
  function(team_on(team::grid(), to, nullptr));
}

enum class kernel_form { index, team, capped_team };

template <class Function, kernel_form Form>
struct kernel_for {
  static const void* address() {
    if constexpr (Form == kernel_form::index) {
      return reinterpret_cast<const void*>(&index_kernel<Function>);
    } else if constexpr (Form == kernel_form::team) {
      return reinterpret_cast<const void*>(&team_kernel<Function>);
    } else {
      return reinterpret_cast<const void*>(&capped_team_kernel<Function>);
    }
  }

  static void load() {
    cudaFuncAttributes attributes{};
    // A failure comes again at the launch, where it can be reported.
    if (cudaFuncGetAttributes(&attributes, address()) != cudaSuccess) cudaGetLastError();
  }

  static inline const kernel_registration registered{&load};
};

template <class Function>
inline constexpr bool runs_on_cpu = !__nv_is_extended_device_lambda_closure_type(Function);
#else
using this_compiler = host_compiler;

template <class Function>
inline constexpr bool runs_on_cpu = true;
#endif

}  // namespace usher::detail
