// Contexts and streams from the driver API, which is loaded at run time as the library loads it.
#pragma once

#include <memory>

#include "backends/cuda_driver.hpp"

namespace gpu_test {

// For USHER_CU.
using usher::detail::check;
using usher::detail::driver_function;

/// A full context on GPU 0, with an address space of its own. It is not left current.
inline std::shared_ptr<CUctx_st> make_context() {
  CUcontext context = nullptr;
#if CUDA_VERSION >= 13000
  USHER_CU(cuCtxCreate, &context, nullptr, 0, 0);
#else
  USHER_CU(cuCtxCreate, &context, 0, 0);
#endif
  usher::detail::pop_context();
  return {context, [](CUcontext made) { USHER_TRY_CU(cuCtxDestroy, made); }};
}

inline std::shared_ptr<CUstream_st> make_stream_in(CUcontext context) {
  const usher::detail::current_context scope{context};
  CUstream stream = nullptr;
  USHER_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return {stream, [](CUstream made) { USHER_TRY_CU(cuStreamDestroy, made); }};
}

inline CUcontext context_now() {
  CUcontext context = nullptr;
  USHER_CU(cuCtxGetCurrent, &context);
  return context;
}

}  // namespace gpu_test
