// The CUDA driver, loaded on first use, so that a program starts on a machine without one.
#pragma once

#include <cuda.h>

#include <string>

#include "backends/gpu.hpp"
#include "support/os.hpp"

namespace usher::detail {

/// Starts the driver once, and returns why that failed or an empty string.
const std::string& driver_trouble();

/// Throws `cuda_error` unless the result is success.
void check(CUresult result, const char* call);

std::string describe(CUresult result);

template <class Function>
Function* driver_function(const char* name) {
  return reinterpret_cast<Function*>(os::find_function("libcuda.so.1", name));
}

// cuda.h turns a name into its versioned form, so the symbol matches the declared type.
#define USHER_QUOTE(name) #name
#define USHER_TRY_CU(function, ...)                                                        \
  [&] {                                                                                    \
    static auto* const entry = driver_function<decltype(function)>(USHER_QUOTE(function)); \
    return entry == nullptr ? CUDA_ERROR_NOT_FOUND : entry(__VA_ARGS__);                   \
  }()
#define USHER_CU(function, ...) check(USHER_TRY_CU(function, __VA_ARGS__), #function)

/// Keeps a context current for a scope.
class current_context {
 public:
  explicit current_context(CUcontext context) { push_context(context); }
  ~current_context() { pop_context(); }
  current_context(const current_context&) = delete;
  current_context& operator=(const current_context&) = delete;
};

/// Runs clean-up in a context. The driver may be gone already, as a program ends.
template <class Work>
void quietly_in(CUcontext context, Work work) noexcept {
  if (USHER_TRY_CU(cuCtxPushCurrent, context) != CUDA_SUCCESS) return;
  work();
  pop_context();
}

}  // namespace usher::detail
