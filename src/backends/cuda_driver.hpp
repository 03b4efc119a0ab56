// The CUDA driver, loaded on first use, so that a program starts on a machine without one.
#pragma once

#include <cuda.h>

#include <optional>
#include <string>

#include "backends/gpu.hpp"
#include "support/os.hpp"

namespace usher::detail {

/// Starts the driver, and throws `cuda_error` if there is none or it cannot start.
void require_driver();

/// The newest CUDA that the driver supports, such as 12040.
int driver_version();

/// Throws `cuda_error` unless the result is success.
void check(CUresult result, const char* call);

std::string describe(CUresult result);

template <class Function>
Function* driver_function(const char* name) {
  return reinterpret_cast<Function*>(os::find_driver_function(name));
}

// cuda.h turns a name into its versioned form, so the symbol matches the declared type.
#define USHER_QUOTE(name) #name
#define USHER_FIND_CU(function) driver_function<decltype(function)>(USHER_QUOTE(function))
#define USHER_TRY_CU(function, ...)                                      \
  [&] {                                                                  \
    static auto* const entry = USHER_FIND_CU(function);                  \
    return entry == nullptr ? CUDA_ERROR_NOT_FOUND : entry(__VA_ARGS__); \
  }()
#define USHER_CU(function, ...) check(USHER_TRY_CU(function, __VA_ARGS__), #function)

/// Makes a context current, after waiting for its `turn` if it has one. Returns whether it got
/// that, and so must give it to `pop_context`.
[[nodiscard]] bool push_context(CUcontext context, context_turn* turn);
void pop_context(context_turn* held = nullptr) noexcept;

/// Keeps a context current for a scope. With `turn`, it first waits for other threads to let go.
class current_context {
 public:
  explicit current_context(CUcontext context, std::shared_ptr<context_turn> turn = {});
  explicit current_context(const gpu_context& where) : current_context{where.context, where.turn} {}
  ~current_context();
  current_context(const current_context&) = delete;
  current_context& operator=(const current_context&) = delete;

 private:
  std::shared_ptr<context_turn> turn_;
  bool has_turn_;
};

/// The same where no code of the program's runs, which spares it the work if the context is
/// current.
class ensured_context {
 public:
  explicit ensured_context(CUcontext context, const std::shared_ptr<context_turn>& turn = {}) {
    CUcontext present = nullptr;
    USHER_TRY_CU(cuCtxGetCurrent, &present);
    if (present != context) scope_.emplace(context, turn);
  }

 private:
  std::optional<current_context> scope_;
};

/// While any thread captures a graph in the default mode, CUDA refuses every other thread's
/// queries and allocations, and spoils the capture. For a scope, this exempts the calling thread.
class relaxed_capture {
 public:
  relaxed_capture() noexcept { swap_mode(); }
  ~relaxed_capture() { swap_mode(); }
  relaxed_capture(const relaxed_capture&) = delete;
  relaxed_capture& operator=(const relaxed_capture&) = delete;

 private:
  void swap_mode() noexcept { USHER_TRY_CU(cuThreadExchangeStreamCaptureMode, &mode_); }

  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Runs work in a context, unless that cannot be made current: the driver may be gone already, as
/// a program ends.
template <class Work>
bool quietly_in(CUcontext context, const std::shared_ptr<context_turn>& turn, Work work) noexcept {
  try {
    const relaxed_capture relaxed;
    const ensured_context scope{context, turn};
    work();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

/// The context that a stream belongs to. For a default stream, that is the current one.
struct stream_owner {
  CUcontext context = nullptr;
  std::shared_ptr<context_turn> turn{};  // only a green context has one
};

stream_owner owner_of(CUstream stream);

/// Marks the work that is now in a stream of the current context, with a new event if it is null.
CUresult record_event(CUstream stream, CUevent& event);

}  // namespace usher::detail
