// Takes the place of the CUDA back end in a build without the toolkit.
#include "backends/gpu.hpp"

namespace usher::detail {
namespace {

[[noreturn]] void no_cuda() {
  throw error{errc::cuda_error, "usher was built without the CUDA toolkit"};
}

}  // namespace

int count_gpus() { return 0; }
gpu_site whole_gpu(int /*device*/) { no_cuda(); }
gpu_site site_of_stream(CUstream_st* /*stream*/) { no_cuda(); }
gpu_site site_of_context(CUctx_st* /*context*/) { no_cuda(); }

std::vector<gpu_site> partitions_of(int /*device*/, const std::vector<unsigned>& /*sizes*/) {
  no_cuda();
}

std::shared_ptr<void> pin_region(const gpu_site& /*site*/, char* /*base*/, u64 /*bytes*/) {
  no_cuda();
}

// NOLINTBEGIN(performance-unnecessary-value-param): the CUDA form keeps these.
std::unique_ptr<backend> make_gpu_backend(runtime& /*owner*/, backend_facts /*facts*/,
                                          u64 /*arena_bytes*/, gpu_site /*site*/) {
  no_cuda();
}
// NOLINTEND(performance-unnecessary-value-param)

void push_context(CUctx_st* /*context*/) { no_cuda(); }
void pop_context() noexcept {}

profiler_range::profiler_range(const char* /*name*/) {}
profiler_range::~profiler_range() = default;

}  // namespace usher::detail
