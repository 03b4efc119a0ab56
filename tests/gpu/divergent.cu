// Built twice into one program: with -G, and with -O3.
#include "gpu/divergent_job.hpp"
#include "gpu/thread_index.cuh"

namespace gpu_test {

/// `Debug` keeps the two builds' symbols apart.
template <class Job, bool Debug>
__global__ void divergent_kernel(Job job) {
  job(thread_index());
}

template <bool Debug>
divergent_kernels kernels_of(const char* build) {
  return {build, reinterpret_cast<const void*>(&divergent_kernel<divergent_job, Debug>),
          reinterpret_cast<const void*>(&divergent_kernel<tree_job, Debug>),
          reinterpret_cast<const void*>(&divergent_kernel<tally_job, Debug>)};
}

#if defined(__CUDACC_DEBUG__)
divergent_kernels debug_kernels() { return kernels_of<true>("-G"); }
#else
divergent_kernels optimized_kernels() { return kernels_of<false>("-O3"); }
#endif

}  // namespace gpu_test
