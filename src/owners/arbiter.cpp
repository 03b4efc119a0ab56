#include <usher/arbiter.hpp>

#include <algorithm>

#include "runtime/runtime.hpp"

namespace usher {
namespace {

using detail::access;
using detail::profiler_range;

std::shared_ptr<detail::runtime> start(const std::optional<std::string>& name,
                                       const arbiter_options& options) {
  return std::make_shared<detail::runtime>(
      std::make_unique<detail::home>(name, options, detail::machine_place{}), options);
}

participant attach_site(const std::shared_ptr<detail::runtime>& owner, detail::gpu_site site,
                        const std::string& suffix = {}) {
  const profiler_range range{"usher::attach"};
  const std::string name = "gpu" + std::to_string(site.device) + suffix;
  return access::make<participant>(owner, &owner->attach_gpu(std::move(site), name));
}

std::vector<participant> attach_partitions(const std::shared_ptr<detail::runtime>& owner,
                                           int device, const std::vector<unsigned>& sizes) {
  std::vector<participant> parts;
  for (detail::gpu_site& site : detail::partitions_of(device, sizes)) {
    parts.push_back(attach_site(owner, std::move(site), "." + std::to_string(parts.size())));
  }
  return parts;
}

void check_partition_count(std::size_t count) {
  if (count == 0 || count > detail::max_participants) {
    throw error{errc::invalid_argument,
                "a GPU splits into 1 to 64 partitions, not " + std::to_string(count)};
  }
}

}  // namespace

int gpu_count() { return detail::count_gpus(); }

arbiter::arbiter(const arbiter_options& options) : runtime_{start(std::nullopt, options)} {}

arbiter::arbiter(std::shared_ptr<detail::runtime> runtime) : runtime_{std::move(runtime)} {}

arbiter arbiter::create(std::string_view name, const arbiter_options& options) {
  return arbiter{start(std::string{name}, options)};
}

arbiter arbiter::join(std::string_view name, const arbiter_options& options) {
  const profiler_range range{"usher::join"};
  return arbiter{std::make_shared<detail::runtime>(
      std::make_unique<detail::home>(std::string{name}, options), options)};
}

arbiter::~arbiter() {
  if (runtime_) runtime_->shut_down();
}

arbiter& arbiter::operator=(arbiter&& other) noexcept {
  if (runtime_ && runtime_ != other.runtime_) runtime_->shut_down();
  if (this != &other) runtime_ = std::move(other.runtime_);
  return *this;
}

const std::shared_ptr<detail::runtime>& arbiter::live() const {
  if (!runtime_) throw error{errc::invalid_argument, "the arbiter was moved from"};
  return runtime_;
}

std::vector<participant> arbiter::attach_default(bool can_launch_kernels) {
  std::vector<participant> all;
  const int gpus = can_launch_kernels ? gpu_count() : 0;
  all.reserve(static_cast<std::size_t>(gpus));
  for (int device = 0; device < gpus; ++device) all.push_back(attach_gpu(device));
  if (gpus == 0) {
    // Two groups, so that a program meets the protocol on a laptop too; a core is left to the
    // arbiter.
    const auto cores = static_cast<unsigned>(detail::os::allowed_cores().size());
    const unsigned threads = std::max(cores, 3U) - 1;
    all = {attach_cpu(threads - threads / 2), attach_cpu(threads / 2)};
  }
  return all;
}

participant arbiter::attach_gpu(int device) {
  return attach_site(live(), detail::whole_gpu(device));
}

std::vector<participant> arbiter::split_gpu(int device, unsigned count) {
  check_partition_count(count);
  if (count == 1) return {attach_gpu(device)};
  return attach_partitions(live(), device, std::vector<unsigned>(count));
}

std::vector<participant> arbiter::partition_gpu(int device,
                                                const std::vector<unsigned>& multiprocessors) {
  check_partition_count(multiprocessors.size());
  if (std::ranges::count(multiprocessors, 0U) != 0) {
    throw error{errc::invalid_argument, "a partition needs at least one multiprocessor"};
  }
  return attach_partitions(live(), device, multiprocessors);
}

participant arbiter::attach_stream(CUstream_st* stream) {
  return attach_site(live(), detail::site_of_stream(stream));
}

participant arbiter::attach_context(CUctx_st* context) {
  return attach_site(live(), detail::site_of_context(context));
}

participant arbiter::attach_cpu(unsigned threads) {
  const profiler_range range{"usher::attach"};
  return access::make<participant>(live(), &live()->attach_cpu(threads));
}

void arbiter::wait() {
  const profiler_range range{"usher::wait"};
  live()->wait(live()->participants());
}

void arbiter::abort(std::string_view reason) noexcept {
  if (runtime_) runtime_->shared().abort(errc::aborted, reason);
}

snapshot arbiter::snapshot() const { return live()->take_snapshot(); }

}  // namespace usher
