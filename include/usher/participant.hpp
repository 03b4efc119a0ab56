// A GPU, a partition of one, or a group of CPU threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>

#include <usher/detail/access.hpp>
#include <usher/detail/callable.hpp>
#include <usher/detail/launch.hpp>
#include <usher/detail/launch_scope.hpp>
#include <usher/error.hpp>

// The type behind CUcontext.
struct CUctx_st;

namespace usher {

/// The grid of `participant::launch_team`. A CPU participant uses all of its threads.
struct team_shape {
  /// From 1 to 1,024. A function that needs more registers than such a block has runs in 64.
  unsigned threads_per_block = 256;
  /// At most this many blocks on each multiprocessor. Zero means as many as fit.
  unsigned blocks_per_multiprocessor = 0;
  /// Dynamic shared memory for each block, or CPU thread: see `team::shared_memory`. Up to what the
  /// card allows, and 1 MiB.
  std::size_t shared_bytes = 0;
};

/// Keeps a participant's CUDA context current on the calling thread, until it is destroyed. Threads
/// take turns at a partition's context, so keep its scope short.
class [[nodiscard]] context_scope {
 public:
  ~context_scope() = default;
  context_scope(const context_scope&) = delete;
  context_scope& operator=(const context_scope&) = delete;

 private:
  friend struct detail::access;
  explicit context_scope(std::shared_ptr<void> current) : current_{std::move(current)} {}

  std::shared_ptr<void> current_;
};

/// Something that runs kernels, with its own memory and its own slots. The arbiter's `attach`
/// functions make participants; this is a handle, and its copies refer to the same one.
class participant {
 public:
  /// Such as "gpu0", "gpu0.2" or "cpu1".
  [[nodiscard]] const std::string& name() const;

  /// Its number on this machine, from 0 in order of attachment. `push_to` takes it.
  [[nodiscard]] unsigned index() const;

  /// False for CPU threads.
  [[nodiscard]] bool is_gpu() const;

  /// The CUDA device's number, or -1.
  [[nodiscard]] int device() const;

  /// How many multiprocessors it has; for a CPU participant, how many threads.
  [[nodiscard]] unsigned multiprocessors() const;

  /// The stream that `launch` uses, or null for a CPU participant. Unless it came from
  /// `attach_stream`, what you put in it after this call follows your earlier default-stream work.
  [[nodiscard]] CUstream_st* stream() const;

  /// Its CUDA context, or null for a CPU participant.
  [[nodiscard]] CUctx_st* context() const;

  /// Makes its context current, for allocations and launches of your own.
  context_scope make_current() const;

  /// Starts `function(i)` for each `i` below `count`, after the participant's earlier launches and
  /// the calling thread's earlier work in the default stream, such as a `cudaMemcpy`.
  template <class Function, class Compiler = detail::this_compiler>
  void launch(std::size_t count, Function function) const {
    check_launch(&function, sizeof function, runs_here<Function, Compiler>());
    if (count == 0) return;
    if (!is_gpu()) {
      if constexpr (detail::runs_on_cpu<Function>) {
        static_assert(detail::takes<Function, std::size_t>,
                      "launch needs a function that takes an index; for a team, use launch_team");
        launch_on_threads(count, [function](std::size_t begin, std::size_t end) mutable {
          for (std::size_t i = begin; i != end; ++i) function(std::size_t{i});
        });
      }
      return;
    }
#if defined(__CUDACC__)
    void* arguments[] = {&count, &function};
    detail::launch_scope scope = begin_launch();
    const std::size_t blocks = detail::smaller((count - 1) / 256 + 1, std::size_t{1} << 24);
    using kernel = detail::kernel_for<Function, detail::kernel_form::index>;
    scope.start(look_up<kernel>(scope, 256U).function, {static_cast<unsigned>(blocks), 256, 0},
                arguments,
                std::is_same_v<detail::this_default_stream, detail::per_thread_default_stream>);
#endif
  }

  /// Starts `function(team)` once on each thread of a launch that is resident all at once. Use it
  /// for `drain`, `work_range` and barriers.
  template <class Function, class Compiler = detail::this_compiler>
  void launch_team(Function function) const {
    // Blocks of the default size fit whatever registers they take, so one kernel is enough.
    launch_team<Function, Compiler, std::false_type>(std::move(function), team_shape{});
  }

  /// The same, in blocks of a given size and number.
  template <class Function, class Compiler = detail::this_compiler,
            class MayCapRegisters = detail::this_register_cap>
  void launch_team(Function function, team_shape shape) const {
    check_launch(&function, sizeof function, runs_here<Function, Compiler>());
    check_shape(shape);
    if (!is_gpu()) {
      if constexpr (detail::runs_on_cpu<Function>) {
        static_assert(detail::takes<Function, const team&>,
                      "launch_team needs a function that takes a const usher::team&");
        launch_team_on_threads(shape.shared_bytes,
                               [function](const team& all) mutable { function(all); });
      }
      return;
    }
#if defined(__CUDACC__)
    using kernel = detail::kernel_for<Function, detail::kernel_form::team>;
    detail::port to = own_port();
    void* arguments[] = {&function, &to};
    detail::launch_scope scope = begin_launch();
    detail::known_kernel chosen = look_up<kernel>(scope, shape);
    if constexpr (MayCapRegisters::value) {
      using capped = detail::kernel_for<Function, detail::kernel_form::capped_team>;
      if (chosen.fit == 0) chosen = look_up<capped>(scope, shape);
    }
    scope.start(chosen.function, resident_shape(chosen.fit, shape), arguments,
                std::is_same_v<detail::this_default_stream, detail::per_thread_default_stream>);
#endif
  }

  /// Puts the work that is now in `stream` under `wait` and fault detection. Call it after each
  /// launch of your own, or after the last of several, on the thread that launched: if CUDA refused
  /// a launch there, the participant fails. A stream of another card is `invalid_argument`.
  template <class Compiler = detail::this_compiler, class Default = detail::this_default_stream,
            class File = detail::this_file>
  void watch(CUstream_st* stream) const {
    const std::shared_ptr<void> attached = keep_attached();
    watch_stream(stream, std::is_same_v<Default, detail::per_thread_default_stream>);
    check_last_launch(detail::last_error_of<File>(Compiler{}));
  }

  /// Like `arbiter::wait`, for this participant's work alone.
  void wait() const;

 private:
  friend struct detail::access;
  participant(std::shared_ptr<detail::runtime> runtime, std::shared_ptr<detail::backend> backend)
      : runtime_{std::move(runtime)}, backend_{std::move(backend)} {}

  template <class Function, class Compiler>
  [[nodiscard]] bool runs_here() const {
    return is_gpu() ? std::is_same_v<Compiler, detail::cuda_compiler>
                    : detail::runs_on_cpu<Function>;
  }

#if defined(__CUDACC__)
  template <class Kernel>
  [[nodiscard]] detail::known_kernel& look_up(const detail::launch_scope& scope,
                                              unsigned threads) const {
    static_cast<void>(&Kernel::registered);
    detail::known_kernel& known = scope.recall(Kernel::address(), threads);
    if (known.function == nullptr) {
      cudaFunction_t function = nullptr;
      check_cuda<Kernel>(cudaGetFuncBySymbol(&function, Kernel::address()));
      known.function = function;
    }
    return known;
  }

  /// The same, with the fit for the shape's dynamic shared memory.
  template <class Kernel>
  [[nodiscard]] detail::known_kernel look_up(const detail::launch_scope& scope,
                                             team_shape shape) const {
    detail::known_kernel& known = look_up<Kernel>(scope, shape.threads_per_block);
    if (shape.shared_bytes != 0) {
      allow_shared_memory<Kernel>(static_cast<int>(shape.shared_bytes));
      return {known.function, blocks_that_fit<Kernel>(shape)};
    }
    if (known.fit < 0) known.fit = blocks_that_fit<Kernel>(shape);
    return known;
  }

  template <class Kernel>
  [[nodiscard]] int blocks_that_fit(team_shape shape) const {
    int fit = 0;
    check_cuda<Kernel>(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
        &fit, Kernel::address(), static_cast<int>(shape.threads_per_block), shape.shared_bytes));
    return fit;
  }

  /// A kernel gets more than 48 KiB only if it asks.
  template <class Kernel>
  void allow_shared_memory(int bytes) const {
    const void* const kernel = Kernel::address();
    cudaFuncAttributes present{};
    check_cuda<Kernel>(cudaFuncGetAttributes(&present, kernel));
    if (bytes <= present.maxDynamicSharedSizeBytes) return;
    int most = 0;
    check_cuda<Kernel>(
        cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device()));
    most -= static_cast<int>(present.sharedSizeBytes);
    check_shared_bytes(static_cast<std::size_t>(bytes), static_cast<std::size_t>(most));
    check_cuda<Kernel>(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most));
  }

  template <class Kernel>
  void check_cuda(cudaError_t result) const {
    if (result == cudaSuccess) return;
    cudaGetLastError();
    throw error{errc::cuda_error, cudaGetErrorString(result), {}, name()};
  }
#endif

  [[nodiscard]] detail::port own_port() const;
  [[nodiscard]] std::shared_ptr<void> keep_attached() const;
  [[nodiscard]] detail::launch_scope begin_launch() const { return {*runtime_, *backend_}; }
  [[nodiscard]] detail::launch_shape resident_shape(int fit, team_shape shape) const;
  void watch_stream(CUstream_st* stream, bool zero_is_per_thread) const;
  void check_last_launch(detail::last_error_reader read) const;
  void check_launch(const void* function, std::size_t bytes, bool compiled_for_this) const;
  void check_shape(team_shape shape) const;
  void check_shared_bytes(std::size_t bytes, std::size_t most) const;
  void launch_on_threads(std::size_t count,
                         std::function<void(std::size_t, std::size_t)> run) const;
  void launch_team_on_threads(std::size_t shared_bytes, std::function<void(const team&)> run) const;

  // A handle keeps its back end, which refers to the runtime, whether or not it is still attached.
  std::shared_ptr<detail::runtime> runtime_;
  std::shared_ptr<detail::backend> backend_;
};

}  // namespace usher
