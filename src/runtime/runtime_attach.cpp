// Attaching participants.
#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include <usher/detail/strips.hpp>

#include "runtime/runtime.hpp"

namespace usher::detail {
namespace {

constexpr u64 usual_cpu_cache = u64{16} << 20;

participant_info describe_cpu(unsigned threads, const backend_list& others) {
  if (threads == 0 || threads > 1024) {
    throw error{errc::invalid_argument,
                "a CPU participant has 1 to 1,024 threads, not " + std::to_string(threads)};
  }
  const auto number = std::ranges::count_if(others, [](const auto& one) { return !one->is_gpu(); });
  return {.name = "cpu" + std::to_string(number),
          .processors = threads,
          .resident_threads = threads,
          .workspaces = threads + spare_workspaces,
          .cache_bytes = usual_cpu_cache};
}

participant_info describe_gpu(const gpu_context& gpu, const std::string& suffix) {
  const u32 threads = gpu.processors * gpu.threads_per_processor;
  return {.name = "gpu" + std::to_string(gpu.device) + suffix,
          .device = gpu.device,
          .processors = gpu.processors,
          .resident_threads = threads,
          // Enough for `drain` at its usual number of registers; further warps wait.
          .workspaces = std::min(threads / 32, gpu.processors * 32),
          .strips = threads < strip_member_limit ? threads / strip_elements : 0,
          .cache_bytes = u64{gpu.processors} * gpu.cache_per_processor};
}

}  // namespace

/// Pinned pages cannot move, so the memory goes near the GPUs that are attached first.
void runtime::move_near_gpus(const std::vector<attach_request>& wanted) {
  arbiter_thread* const here = connection_->local_thread();
  if (!pin_near_gpus_ || here == nullptr) return;
  std::set<unsigned> nodes;
  for (const attach_request& one : wanted) {
    if (!one.gpu) continue;
    const std::vector<unsigned> cores = os::cores_near(one.gpu->pci_address);
    here->move_near(cores);
    if (const std::optional<unsigned> node = os::memory_node_of(cores)) nodes.insert(*node);
  }
  if (!pinning_)
    os::place_memory(shared().base(), connection_->bytes(), {nodes.begin(), nodes.end()});
}

/// Of what belongs to host threads, a GPU writes only the word that says it was given their ref.
std::shared_ptr<void> runtime::pin_for_gpus(const gpu_context& gpu) const {
  u64& misuse = shared().wire(host_->info().index).foreign_fault;
  return std::make_shared<std::array<std::shared_ptr<void>, 3>>(
      std::array{pin_memory(gpu, &shared().header, connection_->bytes() - pinned_from),
                 pin_memory(gpu, &misuse, sizeof misuse),
                 pin_memory(gpu, reads.memory().data(), reads.memory().size())});
}

/// Gives the participant a name that none of `others` has, and makes the region fit for it.
participant_info runtime::prepare_attach(const attach_request& wanted, const backend_list& others) {
  participant_info info = wanted.gpu ? describe_gpu(*wanted.gpu, wanted.suffix)
                                     : describe_cpu(wanted.cpu_threads, others);
  const std::string stem = shared().prefix(connection_->process_index()) + info.name;
  const auto has_name = [&](const auto& other) { return other->info().name == info.name; };
  info.name = stem;
  for (int copy = 2; std::ranges::any_of(others, has_name); ++copy)
    info.name = stem + "#" + std::to_string(copy);
  if (wanted.gpu) {
    require_running();
    if (!pinning_) {
      pinning_ = on_gpu_or_explain(info.device, [&] { return pin_for_gpus(*wanted.gpu); });
    }
  }
  return info;
}

backend_list runtime::attach(std::vector<attach_request> wanted) {
  const std::lock_guard attaching{attach_mutex_};
  backend_list all = participants();
  const auto before = std::ssize(all);
  const bool was_pinned = pinning_ != nullptr;
  std::vector<u32> channels;
  try {
    move_near_gpus(wanted);
    for (attach_request& one : wanted) {
      participant_info info = prepare_attach(one, all);
      control_request asked{.what = command::attach,
                            .number = info.resident_threads / (one.gpu ? 32 : 1)};
      asked.name.assign(info.name);
      info.index = channels.emplace_back(static_cast<u32>(control(asked).value));
      if (one.gpu) {
        all.push_back(on_gpu_or_explain(info.device, [&] {
          return make_gpu_backend(*this, std::move(info), local_bytes_, std::move(*one.gpu));
        }));
      } else {
        all.push_back(std::make_shared<cpu_backend>(*this, std::move(info), local_bytes_));
      }
    }
  } catch (...) {
    // Last first, so that the next attach gets the first of these indices.
    for (const u32 index : channels | std::views::reverse) {
      try_control({.what = command::cancel_attach, .participant = index});
    }
    // The program is free to destroy a context that was not attached, and the pinning with it.
    if (!was_pinned) pinning_.reset();
    throw;
  }
  const std::lock_guard lock{mutex_};
  participants_ = all;
  all_loaded_through_ = 0;
  return {all.begin() + before, all.end()};
}

}  // namespace usher::detail
