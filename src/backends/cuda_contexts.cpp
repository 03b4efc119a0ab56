// Finding the contexts that GPU participants run in.
#include <array>
#include <sstream>

#include "backends/cuda_context_turn.hpp"
#include "backends/cuda_driver.hpp"

namespace usher::detail {
namespace {

u32 attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  USHER_CU(cuDeviceGetAttribute, &value, which, device);
  return static_cast<u32>(value);
}

std::string pci_address_of(CUdevice device) {
  std::array<char, 32> address{};
  USHER_TRY_CU(cuDeviceGetPCIBusId, address.data(), static_cast<int>(address.size() - 1), device);
  return address.data();
}

/// A whole device, as yet without a context.
gpu_context describe_device(CUdevice device) {
  const u32 major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const u32 minor = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  if (major * 10 + minor < 75) {
    throw error{errc::unsupported, "its compute capability is " + std::to_string(major) + "." +
                                       std::to_string(minor) + ", older than 7.5"};
  }
  const u32 processors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  return {.device = device,
          .processors = processors,
          .threads_per_processor =
              attribute(device, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
          .cache_per_processor = attribute(device, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE) / processors,
          .pci_address = pci_address_of(device)};
}

/// The value of CUDA_VISIBLE_DEVICES that hides this device too. Devices are numbered by their
/// place in the value that the variable has now.
std::string visible_without(int device) {
  std::istringstream visible{os::environment("CUDA_VISIBLE_DEVICES")};
  std::string others;
  for (int other = 0, count = count_gpus(); other < count; ++other) {
    std::string entry;
    if (!std::getline(visible, entry, ',')) entry = std::to_string(other);
    if (other != device) others += (others.empty() ? "" : ",") + entry;
  }
  return others;
}

/// Describes a context that the program made.
gpu_context describe_owner(const stream_owner& owner) {
  CUdevice device = 0;
  {
    const current_context scope{owner.context, owner.turn};
    USHER_CU(cuCtxGetDevice, &device);
  }
  gpu_context where = on_gpu_or_explain(device, [device] { return describe_device(device); });
  where.context = where.memory_context = owner.context;
  where.turn = owner.turn;
  if (owner.turn) USHER_CU(cuDevicePrimaryCtxRetain, &where.memory_context, device);
  CUdevResource share{};  // less than the device, in a green context
  if (USHER_TRY_CU(cuCtxGetDevResource, owner.context, &share, CU_DEV_RESOURCE_TYPE_SM) ==
      CUDA_SUCCESS) {
    where.processors = share.sm.smCount;
  }
  return where;
}

}  // namespace

error explain_unusable(int device, const error& cause) {
  std::array<char, 96> model{};
  USHER_TRY_CU(cuDeviceGetName, model.data(), static_cast<int>(model.size() - 1), device);
  std::string text = "GPU " + std::to_string(device) + " (" + model.data() + " at " +
                     pci_address_of(device) + ") cannot be used: " + cause.detail() +
                     ". To leave it out, set CUDA_VISIBLE_DEVICES=" + visible_without(device);
  if (count_gpus() > 1) text += " or call attach_gpu for each of the others";
  return {cause.code(), text, {}, "gpu" + std::to_string(device)};
}

gpu_context whole_gpu(int device) {
  require_driver();
  if (const int count = count_gpus(); device < 0 || device >= count) {
    throw error{errc::invalid_argument, "there is no GPU " + std::to_string(device) +
                                            ": this machine has " + std::to_string(count)};
  }
  const relaxed_capture relaxed;
  return on_gpu_or_explain(device, [device] {
    gpu_context where = describe_device(device);
    // The runtime never lets go of a primary context either. Releasing it could destroy memory that
    // the program allocated under `make_current`.
    USHER_CU(cuDevicePrimaryCtxRetain, &where.context, device);
    where.memory_context = where.context;
    return where;
  });
}

gpu_context describe_context(CUctx_st* context) {
  require_driver();
  if (context == nullptr) throw error{errc::invalid_argument, "the CUDA context is null"};
  const relaxed_capture relaxed;
  // Only its default stream tells whether it is green, so it takes a turn in any case.
  const current_context scope{context, context_turn::of(context)};
  return describe_owner({context, owner_of(nullptr).turn});
}

gpu_context context_of_stream(CUstream_st* stream) {
  require_driver();
  const relaxed_capture relaxed;
  gpu_context where = describe_owner(owner_of(stream));
  where.stream = stream;
  where.has_stream = true;
  return where;
}

}  // namespace usher::detail
