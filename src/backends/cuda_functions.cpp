// Kernels that were compiled at run time, and are launched through the driver.
#include <algorithm>

#include "backends/cuda_driver.hpp"

namespace usher::detail {

int architecture_of(int device) {
  int major = 0;
  int minor = 0;
  USHER_CU(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  USHER_CU(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return 10 * major + minor;
}

void* load_kernel_image(const void* image, const char* name) {
  require_driver();
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  USHER_CU(cuLibraryLoadData, &library, image, nullptr, nullptr, 0, nullptr, nullptr, 0);
  USHER_CU(cuLibraryGetKernel, &kernel, library, name);
  return kernel;
}

void* function_of_kernel(void* kernel) {
  CUfunction function = nullptr;
  USHER_CU(cuKernelGetFunction, &function, static_cast<CUkernel>(kernel));
  return function;
}

unsigned resident_blocks(const participant_info& where, void* function, team_shape shape) {
  auto* const code = static_cast<CUfunction>(function);
  const auto bytes = static_cast<int>(shape.shared_bytes);
  int allowed = 0;
  USHER_CU(cuFuncLoad, code);
  USHER_CU(cuFuncGetAttribute, &allowed, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, code);
  // If the card refuses, no block fits.
  if (bytes > allowed)
    USHER_TRY_CU(cuFuncSetAttribute, code, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
  int fit = 0;
  USHER_CU(cuOccupancyMaxActiveBlocksPerMultiprocessor, &fit, code,
           static_cast<int>(shape.threads_per_block), shape.shared_bytes);
  if (fit == 0) {
    throw error{errc::invalid_argument,
                "the card has no room for a block of " + std::to_string(shape.threads_per_block) +
                    " threads of this kernel, with " + std::to_string(bytes) +
                    " bytes of dynamic shared memory",
                {},
                where.name};
  }
  const unsigned most = shape.blocks_per_multiprocessor;
  return where.processors * std::min(static_cast<unsigned>(fit), most == 0 ? ~0U : most);
}

void follow_stream(CUstream_st* later, CUstream_st* earlier) {
  CUevent event = nullptr;
  {
    const stream_owner source = owner_of(earlier);
    const current_context scope{source.context, source.turn};
    check(record_event(earlier, event), "cuEventRecord");
  }
  const CUresult followed = USHER_TRY_CU(cuStreamWaitEvent, later, event, 0);
  USHER_TRY_CU(cuEventDestroy, event);
  check(followed, "cuStreamWaitEvent");
}

}  // namespace usher::detail
