// A kernel whose lanes drift apart and together again.
#pragma once

#include <usher/usher.hpp>

namespace gpu_test {

inline constexpr unsigned straggler_steps = 200;

/// Each thread adds `straggler_steps` to `steps`, and raises `peak` to its index.
void launch_stragglers(const usher::participant& gpu, std::size_t threads,
                       const usher::atomic<std::uint64_t>& steps,
                       const usher::atomic<std::uint64_t>& peak);

}  // namespace gpu_test
