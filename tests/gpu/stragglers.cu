// Lanes that sleep fall behind their warp, so that several groups are in one call at once, and
// meet.
#include "stragglers.hpp"

namespace gpu_test {
namespace {

struct straggle {
  usher::atomic_ref<std::uint64_t> steps;
  usher::atomic_ref<std::uint64_t> peak;

  USHER_HOST_DEVICE void operator()(std::size_t index) const {
    auto dice = static_cast<std::uint32_t>(index) * 2'654'435'761U;
    for (unsigned step = 0; step < straggler_steps; ++step) {
      dice = dice * 1'664'525 + 1'013'904'223;
      if (dice >> 29 == 0) {
        const std::uint64_t end = usher::detail::now() + (dice >> 8) % 30'000;
        while (usher::detail::now() < end) usher::detail::nap(0, 200);
      }
      if ((dice >> 20) % 3 == 0) {
        if (peak.load_cached() < index) peak.fetch_max(index);
      } else if ((dice >> 20) % 3 == 1) {
        peak.fetch_max(peak.load(usher::memory_order::relaxed));
      }
      steps.fetch_add(1, usher::memory_order::relaxed);
    }
    peak.fetch_max(index);
  }
};

}  // namespace

void launch_stragglers(const usher::participant& gpu, std::size_t threads,
                       const usher::atomic<std::uint64_t>& steps,
                       const usher::atomic<std::uint64_t>& peak) {
  gpu.launch(threads, straggle{steps.ref(gpu), peak.ref(gpu)});
}

}  // namespace gpu_test
