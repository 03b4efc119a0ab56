// Plugins with kernels that come and go while an arbiter runs.
#include <dlfcn.h>

#include <latch>
#include <utility>

#include "driver/checked_machine.hpp"

namespace driver_test {
namespace {

std::vector<CUcontext> plugin_loads;
std::function<void()> plugin_start;

std::shared_ptr<void> open_plugin() {
  void* const handle = dlopen(USHER_TEST_PLUGIN, RTLD_NOW);
  if (handle == nullptr) throw std::runtime_error{dlerror()};
  return {handle, dlclose};
}

/// All of a launch that comes before the kernel, which the stand-in could not run.
void launch_nothing(const usher::participant& gpu) {
  const auto nothing = [](std::size_t /*index*/) {};
  gpu.launch<decltype(nothing), usher::detail::cuda_compiler>(0, nothing);
}

}  // namespace

void on_plugin_start() {
  if (plugin_start) std::exchange(plugin_start, nullptr)();
}

void on_plugin_kernel_load() { cuCtxGetCurrent(&plugin_loads.emplace_back()); }

namespace {

TEST_CASE("the kernels of a plugin that was unloaded are forgotten") {
  const checked_machine machine{1};
  plugin_loads.clear();
  usher::arbiter arbiter;
  auto plugin = open_plugin();
  arbiter.attach_gpu(0);
  CHECK(plugin_loads.size() == 1);
  plugin.reset();
  REQUIRE(dlopen(USHER_TEST_PLUGIN, RTLD_NOW | RTLD_NOLOAD) == nullptr);
  launch_nothing(arbiter.attach_gpu(0));
  CHECK(plugin_loads.size() == 1);
}

TEST_CASE("a late plugin's kernels are loaded before a launch, on each card that is idle") {
  const checked_machine machine{2};
  plugin_loads.clear();
  usher::arbiter arbiter;
  const std::vector idle = arbiter.split_gpu(0, 2);
  const std::vector busy = arbiter.split_gpu(1, 2);
  const work waiting{busy[0].stream()};
  busy[0].watch(busy[0].stream());
  const auto plugin = open_plugin();
  launch_nothing(busy[1]);
  CHECK(plugin_loads == std::vector{idle[0].context(), idle[1].context()});

  plugin_loads.clear();
  finish_unseen(waiting);
  launch_nothing(idle[0]);
  CHECK(plugin_loads == std::vector{busy[0].context(), busy[1].context()});
}

TEST_CASE("a plugin is loaded while another thread's attach is blocked behind a kernel") {
  const checked_machine machine{1};
  static std::latch blocked{1};
  static std::latch kernel_ended{1};
  const usher::detail::kernel_registration slow{[] {
    blocked.count_down();
    kernel_ended.wait();
  }};
  usher::arbiter arbiter;
  std::future<void> attaching = std::async(std::launch::async, [&] { arbiter.attach_gpu(0); });
  blocked.wait();
  std::future<void> loading;
  CHECK(returns(loading, [] { open_plugin(); }));
  kernel_ended.count_down();
  attaching.get();
}

// A process of its own, since only the first use of a driver function asks the dynamic loader.
TEST_CASE("a plugin's initializer can wait for a kernel", "[.first]") {
  const checked_machine machine{1};
  bool waited = false;
  plugin_start = [&] {
    usher::arbiter arbiter;
    const usher::participant gpu = arbiter.attach_gpu(0);
    gpu.watch(gpu.stream());
    arbiter.wait();
    waited = true;
  };
  open_plugin();
  CHECK(waited);
}

}  // namespace
}  // namespace driver_test
