// Asks the CUDA runtime what there is. Nothing here creates a context.
#pragma once

#include <cuda_runtime.h>

#include "doctor/driver.hpp"

namespace usher::doctor {

/// Throws `driver_error`, naming `call`, unless `status` is success.
void require_cuda(cudaError_t status, const char* call);

inventory list_cuda_gpus();
peer_claim query_cuda_peers(int from, int to);

}  // namespace usher::doctor
