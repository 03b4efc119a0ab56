// Finding and making the contexts that GPU participants run in.
#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cuda_driver.hpp"

namespace usher::detail {
namespace {

void require_driver() {
  if (!driver_trouble().empty()) throw error{errc::cuda_error, driver_trouble()};
}

u32 attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  USHER_CU(cuDeviceGetAttribute, &value, which, device);
  return static_cast<u32>(value);
}

/// A whole device, as yet without a context.
gpu_site describe_device(CUdevice device) {
  const u32 capability = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (capability < 75) {
    throw error{errc::unsupported,
                "GPU " + std::to_string(device) + " is older than compute capability 7.5"};
  }
  std::array<char, 32> address{};
  USHER_TRY_CU(cuDeviceGetPCIBusId, address.data(), static_cast<int>(address.size() - 1), device);
  return {.device = device,
          .processors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          .threads_per_processor =
              attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
          .pci_address = address.data()};
}

/// Splits a device into the smallest groups of multiprocessors that the driver offers.
std::vector<CUdevResource> finest_groups(const gpu_site& whole) {
  CUdevResource all{};
  USHER_CU(cuDeviceGetDevResource, whole.device, &all, CU_DEV_RESOURCE_TYPE_SM);
  std::vector<CUdevResource> groups(whole.processors);
  auto count = static_cast<unsigned>(groups.size());
  // CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, which older drivers and headers lack. It
  // gives up large thread block clusters for finer groups.
  constexpr unsigned ignore_clusters = 1;
  if (USHER_TRY_CU(cuDevSmResourceSplitByCount, groups.data(), &count, &all, nullptr,
                   ignore_clusters, 2) != CUDA_SUCCESS) {
    count = static_cast<unsigned>(groups.size());
    USHER_CU(cuDevSmResourceSplitByCount, groups.data(), &count, &all, nullptr, 0, 2);
  }
  groups.resize(count);
  if (groups.empty()) throw error{errc::unsupported, "this GPU cannot be split"};
  return groups;
}

gpu_site make_partition(const gpu_site& whole, CUdevResource* groups, unsigned count) {
  CUdevResourceDesc description = nullptr;
  USHER_CU(cuDevResourceGenerateDesc, &description, groups, count);
  CUgreenCtx green = nullptr;
  USHER_CU(cuGreenCtxCreate, &green, description, whole.device, CU_GREEN_CTX_DEFAULT_STREAM);
  gpu_site site = whole;
  site.keep = {green,
               [primary = whole.keep](CUgreenCtx made) { USHER_TRY_CU(cuGreenCtxDestroy, made); }};
  site.processors = count * groups->sm.smCount;
  USHER_CU(cuCtxFromGreenCtx, &site.context, green);
  return site;
}

}  // namespace

gpu_site whole_gpu(int device) {
  require_driver();
  if (const int count = count_gpus(); device < 0 || device >= count) {
    throw error{errc::invalid_argument, "there is no GPU " + std::to_string(device) +
                                            ": this machine has " + std::to_string(count)};
  }
  gpu_site site = describe_device(device);
  USHER_CU(cuDevicePrimaryCtxRetain, &site.context, device);
  site.memory_context = site.context;
  // The runtime never lets go of a primary context either. Releasing it could destroy memory that
  // the program allocated under `make_current`.
  return site;
}

gpu_site site_of_context(CUctx_st* context) {
  require_driver();
  if (context == nullptr) throw error{errc::invalid_argument, "the CUDA context is null"};
  const current_context scope{context};
  CUdevice device = 0;
  USHER_CU(cuCtxGetDevice, &device);
  gpu_site site = describe_device(device);
  site.context = site.memory_context = context;
  CUdevResource share{};  // less than the device, in a green context
  if (USHER_TRY_CU(cuCtxGetDevResource, context, &share, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS) {
    site.processors = share.sm.smCount;
  }
  return site;
}

gpu_site site_of_stream(CUstream_st* stream) {
  require_driver();
  CUcontext context = nullptr;
  const CUresult found = USHER_TRY_CU(cuStreamGetCtx, stream, &context);
  if (found == CUDA_ERROR_INVALID_CONTEXT) {
    throw error{errc::invalid_argument,
                "a default stream needs a current context: call cudaSetDevice"};
  }
  check(found, "cuStreamGetCtx");
  gpu_site site = site_of_context(context);
  site.stream = stream;
  site.has_stream = true;
  return site;
}

std::vector<gpu_site> partitions_of(int device, const std::vector<unsigned>& sizes) {
  const gpu_site whole = whole_gpu(device);
  std::vector<CUdevResource> groups = finest_groups(whole);
  const u64 step = groups.front().sm.smCount;
  std::vector<u64> counts;
  counts.reserve(sizes.size());
  for (const u64 size : sizes) {
    counts.push_back(size == 0 ? std::max<u64>(groups.size() / sizes.size(), 1)
                               : (size + step - 1) / step);
  }
  if (const u64 needed = std::reduce(counts.begin(), counts.end()); needed > groups.size()) {
    throw error{errc::invalid_argument, "the partitions need " + std::to_string(needed * step) +
                                            " multiprocessors, and GPU " + std::to_string(device) +
                                            " offers " + std::to_string(groups.size() * step) +
                                            " in steps of " + std::to_string(step)};
  }
  std::vector<gpu_site> sites;
  CUdevResource* next = groups.data();
  for (const u64 count : counts) {
    sites.push_back(make_partition(whole, next, static_cast<unsigned>(count)));
    next += count;
  }
  return sites;
}

}  // namespace usher::detail
