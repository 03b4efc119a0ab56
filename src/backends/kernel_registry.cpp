// The kernels behind `launch`, which static initializers list before `main`.
#include <mutex>
#include <vector>

#include "backends/gpu.hpp"

namespace usher::detail {
namespace {

struct registry {
  std::mutex mutex;
  std::vector<void (*)()> loaders;
};

registry& kernels() {
  static registry instance;
  return instance;
}

}  // namespace

bool register_kernel(void (*load)()) {
  const std::lock_guard lock{kernels().mutex};
  kernels().loaders.push_back(load);
  return true;
}

void load_registered_kernels() {
  const std::lock_guard lock{kernels().mutex};
  for (void (*load)() : kernels().loaders) load();
}

}  // namespace usher::detail
