#include "backends/kernel_registry.hpp"

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>

#include <usher/detail/launch.hpp>

namespace usher::detail {
namespace {

struct kernel_entry {
  void (*load)();
  unsigned callers = 0;  // threads inside `load`, whose code must stay mapped until they leave
};

/// The mutex is never held over a call of `load`. That can block behind a running kernel, or wait
/// for the dynamic loader, and a thread that loads a plugin would hold the loader up for as long.
struct registry {
  std::mutex mutex;
  std::condition_variable call_ended;
  std::map<u64, kernel_entry> entries;
  std::atomic<u64> newest = 0;  // changes under the mutex
  std::atomic<u64> removed = 0;
};

/// Never destroyed, since a static object's destructor may launch.
registry& kernels() {
  static auto* const instance = new registry;
  return *instance;
}

}  // namespace

kernel_registration::kernel_registration(void (*load)()) {
  registry& all = kernels();
  const std::lock_guard lock{all.mutex};
  number_ = ++all.newest;
  all.entries[number_] = {load};
}

kernel_registration::~kernel_registration() {
  registry& all = kernels();
  std::unique_lock lock{all.mutex};
  const auto mine = all.entries.find(number_);
  all.call_ended.wait(lock, [mine] { return mine->second.callers == 0; });
  all.entries.erase(mine);
  ++all.removed;
}

u64 newest_kernel() { return kernels().newest; }

u64 kernel_changes() { return kernels().newest + kernels().removed; }

u64 load_kernels_after(u64 loaded) {
  registry& all = kernels();
  std::unique_lock lock{all.mutex};
  for (auto next = all.entries.upper_bound(loaded); next != all.entries.end(); ++next) {
    kernel_entry& entry = next->second;
    ++entry.callers;
    lock.unlock();
    entry.load();
    lock.lock();
    if (--entry.callers == 0) all.call_ended.notify_all();
  }
  return all.newest;
}

}  // namespace usher::detail
