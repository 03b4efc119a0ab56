// With relocatable device code, a kernel whose registers are capped still links and counts.
#include <algorithm>
#include <cstdio>

#include "support/forced_crowd.hpp"

namespace {

// Only these cards hold 2,048 threads on a multiprocessor, which leaves each 32 registers.
#if defined(__CUDA_ARCH__) && (__CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900)
constexpr int full_blocks = 2;
#else
constexpr int full_blocks = 1;
#endif

__global__ void __launch_bounds__(1024, full_blocks) count(usher::atomic_ref<int> total) {
  total.fetch_add(1);
}

// Enough threads for strips, whose steps are out of line and share their state by reference.
constexpr int blocks = 128;
constexpr unsigned bin_count = 200;

__global__ void __launch_bounds__(1024, full_blocks)
    draw(usher::atomic_array_ref<int> bins, usher::buffer_ref<char> drawn) {
  const unsigned bin = (blockIdx.x * blockDim.x + threadIdx.x) % bin_count;
  drawn[bins[bin].fetch_add(1) * bin_count + bin] = 1;
}

}  // namespace

int main() {
  if (usher::gpu_count() == 0) {
    std::puts("skipped: there is no GPU");
    return 77;
  }
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.attach_gpu(0);
  const usher::atomic<int> total{arbiter, 0};
  const usher::atomic_array<int> bins{arbiter, bin_count};
  const usher::buffer<char> drawn{arbiter, std::size_t{blocks} * 1024};
  const test::forced_crowd crowd{arbiter, gpu};
  count<<<4, 1024, 0, gpu.stream()>>>(total.ref(gpu));
  draw<<<blocks, 1024, 0, gpu.stream()>>>(bins.ref(gpu), drawn.ref(gpu));
  gpu.watch(gpu.stream());
  arbiter.wait();
  return total.load() == 4 * 1024 && std::ranges::count(drawn, 0) == 0 && crowd.took_strips() ? 0
                                                                                              : 1;
}
