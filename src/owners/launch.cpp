#include "owners/launch.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <utility>

#include "backends/kernel_registry.hpp"

namespace usher::detail {
namespace {

/// Whether a participant on the card is `busy`, even after a fresh look at its work.
template <class Test>
bool any_is_still(const runtime& process, int card, Test busy) {
  const auto is_busy_there = [&](backend& one) {
    return one.info().device == card && busy(as_gpu(one));
  };
  if (!process.any_participant(is_busy_there)) return false;
  return std::ranges::any_of(process.on_card(card), [&](const auto& one) {
    if (is_busy_there(*one)) as_gpu(*one).update_ended();
    return is_busy_there(*one);
  });
}

/// Orders the next launch behind the default stream. Kernels that a participant launches or watches
/// there must run beside the others'. So they all take their places before its first launch, and
/// none does until that work has ended.
void follow_default_streams(const runtime& process, const gpu_backend& launcher) {
  const int card = launcher.info().device;
  if (process.has_used_default_stream &&
      any_is_still(process, card, std::mem_fn(&gpu_backend::fills_default_stream))) {
    return;
  }
  if (!launcher.uses_default_stream()) {
    launcher.follow_default_streams();
    return;
  }
  for (const auto& one : process.on_card(card)) {
    one->expose();  // its stream now waits for more than its own launches
    as_gpu(*one).follow_default_streams();
  }
}

}  // namespace

CUstream_st* stream_for_launch(const runtime& process, backend& who) {
  if (who.is_gpu()) {
    follow_default_streams(process, as_gpu(who));
    as_gpu(who).expect_launch();
  }
  return who.stream();
}

CUstream_st* named_stream(CUstream_st* stream, bool zero_is_per_thread) {
  constexpr std::uintptr_t per_thread = 2;  // cudaStreamPerThread
  return stream == nullptr && zero_is_per_thread ? reinterpret_cast<CUstream_st*>(per_thread)
                                                 : stream;
}

void load_late_kernels(const runtime& process) {
  if (process.has_loaded_kernels()) return;
  for (const auto& one : process.participants()) {
    if (!one->is_gpu() || !as_gpu(*one).lacks_kernels() || one->has_failed()) continue;
    if (!any_is_still(process, one->info().device, std::not_fn(&backend::is_idle)))
      as_gpu(*one).load_kernels();
  }
}

launch_scope::launch_scope(const runtime& process, backend& who) : process_{process}, who_{who} {
  process.require_open();
  std::shared_lock attached = who.keep_attached();
  has_turn_ = who.enter_context();
  attached.release();
}

launch_scope::~launch_scope() {
  if (is_admitted_) who_.launch_gate.unlock_shared();
  who_.leave_context(has_turn_);
  who_.detach_gate.unlock_shared();
}

known_kernel& launch_scope::recall(const void* kernel, unsigned threads_per_block) const {
  // A plugin may bring another kernel to the same address, and a later participant may have it too.
  struct question {
    const void* kernel;
    u64 kernel_changes;
    const backend* who;
    u64 attached_at;
    int cache_preference;
    unsigned threads_per_block;

    bool operator==(const question&) const = default;
  };
  thread_local std::array<std::pair<question, known_kernel>, 8> all{};
  const question asked{
      kernel,           kernel_changes(), &who_, who_.attached_at, as_gpu(who_).cache_preference(),
      threads_per_block};
  auto& [last, known] = all.at(who_.info().index % all.size());
  if (std::exchange(last, asked) != asked) known = {};
  return known;
}

CUstream_st* launch_scope::admit() {
  CUstream_st* const stream = stream_for_launch(process_, who_);
  who_.launch_gate.lock_shared();
  is_admitted_ = true;
  return stream;
}

void launch_scope::start(CUfunc_st* function, launch_shape shape, void** arguments,
                         bool zero_is_per_thread) {
  CUstream_st* const stream = named_stream(admit(), zero_is_per_thread);
  as_gpu(who_).launch(function, shape, stream, arguments);
  who_.watch(stream);
}

}  // namespace usher::detail
