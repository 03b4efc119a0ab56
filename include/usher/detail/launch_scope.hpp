// The part of a GPU launch that is in the library.
#pragma once

#include <cstddef>

// The types behind cudaStream_t and CUstream, and behind cudaFunction_t and CUfunction.
struct CUstream_st;
struct CUfunc_st;

namespace usher::detail {

class backend;
class runtime;

/// What a thread keeps of the kernel that it last launched on a participant. To ask CUDA's runtime
/// each time would slow the launch.
struct known_kernel {
  CUfunc_st* function = nullptr;
  int fit = -1;  // blocks a multiprocessor, with no dynamic shared memory
};

struct launch_shape {
  unsigned blocks;
  unsigned threads_per_block;
  std::size_t shared_bytes;
};

/// Lasts for one launch. It keeps the participant attached, with its context current.
class launch_scope {
 public:
  launch_scope(const runtime& process, backend& who);
  ~launch_scope();
  launch_scope(const launch_scope&) = delete;
  launch_scope& operator=(const launch_scope&) = delete;

  /// The caller fills in what is missing. It is good until the thread's next call.
  [[nodiscard]] known_kernel& recall(const void* kernel, unsigned threads_per_block) const;

  /// The last step before the kernel, which returns its stream. From then on, nothing on the card
  /// is freed.
  [[nodiscard]] CUstream_st* admit();

  /// Admits the kernel, launches it and watches it.
  void start(CUfunc_st* function, launch_shape shape, void** arguments, bool zero_is_per_thread);

 private:
  const runtime& process_;
  backend& who_;
  bool has_turn_ = false;
  bool is_admitted_ = false;
};

}  // namespace usher::detail
