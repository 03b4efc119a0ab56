// What the rest of the library asks of CUDA. Without the toolkit, gpu_none.cpp answers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/backend.hpp"

namespace usher::detail {

class context_turn;

/// A context in which a participant can be set up.
struct gpu_context {
  int device = 0;
  CUctx_st* context = nullptr;
  CUctx_st* memory_context = nullptr;  // differs for a partition, which has no memory of its own
  CUstream_st* stream = nullptr;       // the user's, if `has_stream`
  bool has_stream = false;
  u32 processors = 0;
  u32 threads_per_processor = 0;
  u32 cache_per_processor = 0;  // bytes of the card's L2
  std::string pci_address{};
  std::shared_ptr<context_turn> turn{};  // only a green context has one
  std::shared_ptr<void> keep{};          // the green context, if usher made it
};

/// What only a participant on a GPU does.
class gpu_backend : public backend {
 public:
  using backend::backend;

  /// Whether the program gave it a default stream to launch in.
  [[nodiscard]] virtual bool uses_default_stream() const = 0;

  /// Brings `ended` up to date by asking the driver. It is for a launch, which calls that anyway.
  virtual void update_ended() = 0;

  /// Whether work that it launched or watched in a default stream has yet to end.
  [[nodiscard]] virtual bool fills_default_stream() const = 0;

  /// The program has asked for its stream, and may put work there before it calls `watch`.
  virtual void expect_launch() = 0;

  /// Puts later work in its stream behind what the calling thread's default streams hold now. A
  /// stream of the program's own keeps the order that the program chose for it.
  virtual void follow_default_streams() const noexcept = 0;

  /// Starts a kernel in a stream of its context, which must be current.
  virtual void launch(CUfunc_st* function, launch_shape shape, CUstream_st* stream,
                      void** arguments) const = 0;

  /// Fails the participant if the CUDA runtime has refused a launch of the calling thread's.
  virtual void check_last_launch(last_error_reader read) = 0;

  /// What `cudaDeviceSetCacheConfig` has chosen for its context, which must be current.
  [[nodiscard]] virtual int cache_preference() const = 0;

  /// Whether a plugin has brought kernels since they were last loaded.
  [[nodiscard]] virtual bool lacks_kernels() const = 0;

  /// Loads the kernels that `launch` may start. It waits for the card's running kernels.
  virtual void load_kernels() = 0;
};

inline gpu_backend& as_gpu(backend& who) { return static_cast<gpu_backend&>(who); }

/// Zero where there is no driver or no card. A driver that cannot start is an error.
int count_gpus();
gpu_context whole_gpu(int device);
gpu_context context_of_stream(CUstream_st* stream);
gpu_context describe_context(CUctx_st* context);

/// Partitions of at least these sizes; a size of zero means an equal share.
std::vector<gpu_context> partitions_of(int device, const std::vector<unsigned>& sizes);

/// Pins host memory for every context, until the result is destroyed.
std::shared_ptr<void> pin_memory(const gpu_context& where, void* base, u64 bytes);

std::unique_ptr<backend> make_gpu_backend(backend_owner& owner, participant_info info,
                                          u64 arena_bytes, gpu_context where);

/// Its compute capability, such as 90.
int architecture_of(int device);

/// The kernel with this name in a cubin, for any card that can run it. It is never unloaded.
void* load_kernel_image(const void* image, const char* name);

/// Loads such a kernel into the current context, and returns its `CUfunction` there.
void* function_of_kernel(void* kernel);

/// How many blocks of a `CUfunction` the participant holds at once. Throws if none fits.
unsigned resident_blocks(const participant_info& where, void* function, team_shape shape);

/// Puts later work in `later` behind what is now in `earlier`, a stream of the same card.
void follow_stream(CUstream_st* later, CUstream_st* earlier);

/// Adds to a refusal which card it concerns, and how to do without that card.
error explain_unusable(int device, const error& cause);

/// Runs a step of attaching a card, and explains its failure.
template <class Step>
auto on_gpu_or_explain(int device, Step step) {
  try {
    return step();
  } catch (const error& cause) {
    if (cause.code() == errc::system_error) throw;  // no fault of the card's
    throw explain_unusable(device, cause);
  }
}

/// Shows a host call in NVIDIA's profilers.
class profiler_range {
 public:
  explicit profiler_range(const char* name);
  ~profiler_range();  // NOLINT(performance-trivially-destructible): it is, only without CUDA
  profiler_range(const profiler_range&) = delete;
  profiler_range& operator=(const profiler_range&) = delete;
};

}  // namespace usher::detail
