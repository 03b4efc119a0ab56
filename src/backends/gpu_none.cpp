// Takes the place of the CUDA back end in a build without the toolkit.
#include "backends/gpu.hpp"

namespace usher::detail {
namespace {

[[noreturn]] void no_cuda() {
  throw error{errc::cuda_error, "usher was built without the CUDA toolkit"};
}

}  // namespace

int count_gpus() { return 0; }
gpu_context whole_gpu(int /*device*/) { no_cuda(); }
gpu_context context_of_stream(CUstream_st* /*stream*/) { no_cuda(); }
gpu_context describe_context(CUctx_st* /*context*/) { no_cuda(); }

std::vector<gpu_context> partitions_of(int /*device*/, const std::vector<unsigned>& /*sizes*/) {
  no_cuda();
}

std::shared_ptr<void> pin_memory(const gpu_context& /*where*/, void* /*base*/, u64 /*bytes*/) {
  no_cuda();
}

// NOLINTBEGIN(performance-unnecessary-value-param): the CUDA form keeps these.
std::unique_ptr<backend> make_gpu_backend(backend_owner& /*owner*/, participant_info /*info*/,
                                          u64 /*arena_bytes*/, gpu_context /*where*/) {
  no_cuda();
}
// NOLINTEND(performance-unnecessary-value-param)

int architecture_of(int /*device*/) { no_cuda(); }
void* load_kernel_image(const void* /*image*/, const char* /*name*/) { no_cuda(); }
void* function_of_kernel(void* /*kernel*/) { no_cuda(); }
void follow_stream(CUstream_st* /*later*/, CUstream_st* /*earlier*/) { no_cuda(); }

unsigned resident_blocks(const participant_info& /*where*/, void* /*function*/,
                         team_shape /*shape*/) {
  no_cuda();
}

error explain_unusable(int /*device*/, const error& cause) { return cause; }

profiler_range::profiler_range(const char* /*name*/) {}
profiler_range::~profiler_range() = default;

}  // namespace usher::detail
