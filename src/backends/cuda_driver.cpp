#include "backends/cuda_driver.hpp"

#include <nvtx3/nvToolsExt.h>

#include <utility>

#include "backends/cuda_context_turn.hpp"

static_assert(CUDA_VERSION >= 12040, "usher needs CUDA 12.4 or newer");

namespace usher::detail {
namespace {

/// These say that the machine has no GPU to offer. Any other failure means that it may have one,
/// behind a broken driver.
bool means_no_gpu(CUresult started) {
  return started == CUDA_ERROR_NOT_FOUND || started == CUDA_ERROR_NO_DEVICE ||
         started == CUDA_ERROR_STUB_LIBRARY;
}

error start_failure(CUresult result) {
  if (result == CUDA_ERROR_NOT_FOUND) return {errc::cuda_error, "there is no CUDA driver"};
  std::string text = "cuInit: " + describe(result) + " (error " + std::to_string(result) + ")";
  if (result == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH ||
      result == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE) {
    text +=
        ". libcuda does not match the kernel module: reboot after a driver update, or take a "
        "cuda-compat folder off the library path";
  }
  if (!means_no_gpu(result)) text += ". To run without GPUs, call attach_cpu";
  return {errc::cuda_error, text};
}

}  // namespace

std::string describe(CUresult result) {
  const char* text = nullptr;
  USHER_TRY_CU(cuGetErrorString, result, &text);
  return text != nullptr ? text : "CUDA error " + std::to_string(result);
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  throw error{result == CUDA_ERROR_OUT_OF_MEMORY ? errc::out_of_memory : errc::cuda_error,
              std::string{call} + ": " + describe(result)};
}

void require_driver() {
  const CUresult started = USHER_TRY_CU(cuInit, 0);
  if (started != CUDA_SUCCESS) throw start_failure(started);
}

int driver_version() {
  int version = 0;
  USHER_CU(cuDriverGetVersion, &version);
  return version;
}

int count_gpus() {
  const CUresult started = USHER_TRY_CU(cuInit, 0);
  if (means_no_gpu(started)) return 0;
  if (started != CUDA_SUCCESS) throw start_failure(started);
  int count = 0;
  USHER_CU(cuDeviceGetCount, &count);
  return count;
}

CUresult record_event(CUstream stream, CUevent& event) {
  CUresult result = CUDA_SUCCESS;
  if (event == nullptr) result = USHER_TRY_CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  if (result != CUDA_SUCCESS) return result;
  result = USHER_TRY_CU(cuEventRecord, event, stream);
  if (result != CUDA_SUCCESS) USHER_TRY_CU(cuEventDestroy, std::exchange(event, nullptr));
  return result;
}

bool push_context(CUcontext context, context_turn* turn) {
  const bool has_turn = turn != nullptr && turn->take();
  const CUresult pushed = USHER_TRY_CU(cuCtxPushCurrent, context);
  if (pushed != CUDA_SUCCESS && has_turn) turn->give_back();
  check(pushed, "cuCtxPushCurrent");
  return has_turn;
}

void pop_context(context_turn* held) noexcept {
  CUcontext popped = nullptr;
  USHER_TRY_CU(cuCtxPopCurrent, &popped);
  if (held != nullptr) held->give_back();
}

current_context::current_context(CUcontext context, std::shared_ptr<context_turn> turn)
    : turn_{std::move(turn)}, has_turn_{push_context(context, turn_.get())} {}

current_context::~current_context() { pop_context(has_turn_ ? turn_.get() : nullptr); }

stream_owner owner_of(CUstream stream) {
  stream_owner owner;
  // First, because some drivers refuse cuStreamGetCtx for a green context's stream.
  CUgreenCtx green = nullptr;
  if (USHER_TRY_CU(cuStreamGetGreenCtx, stream, &green) == CUDA_SUCCESS && green != nullptr) {
    USHER_CU(cuCtxFromGreenCtx, &owner.context, green);
    owner.turn = context_turn::of(owner.context);
    return owner;
  }
  const CUresult found = USHER_TRY_CU(cuStreamGetCtx, stream, &owner.context);
  if (found == CUDA_ERROR_INVALID_CONTEXT) {
    throw error{errc::invalid_argument,
                "a default stream needs a current context: call cudaSetDevice"};
  }
  check(found, "cuStreamGetCtx");
  return owner;
}

std::shared_ptr<void> pin_memory(const gpu_context& where, void* base, u64 bytes) {
  const relaxed_capture relaxed;
  const current_context scope{where.memory_context};
  USHER_CU(cuMemHostRegister, base, bytes,
           CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  return {base, [context = where.memory_context](void* memory) {
            quietly_in(context, {}, [memory] { USHER_TRY_CU(cuMemHostUnregister, memory); });
          }};
}

profiler_range::profiler_range(const char* name) { nvtxRangePushA(name); }
profiler_range::~profiler_range() { nvtxRangePop(); }

}  // namespace usher::detail
