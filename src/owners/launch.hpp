// What comes before a launch on a GPU, whether usher makes it or the program does.
#pragma once

#include "runtime/runtime.hpp"

namespace usher::detail {

/// A participant's stream, put behind the calling thread's default streams.
CUstream_st* stream_for_launch(const runtime& process, backend& who);

/// The driver's name for a stream of the caller's, whose stream 0 may be the per-thread one.
CUstream_st* named_stream(CUstream_st* stream, bool zero_is_per_thread);

/// Loads the kernels of plugins that came after the participants. Loading waits for a card's
/// running kernels, which may wait for this launch, so a busy card is left to load them lazily.
void load_late_kernels(const runtime& process);

}  // namespace usher::detail
