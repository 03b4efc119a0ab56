#include "doctor/cuda_inventory.cuh"

#include "support/os.hpp"

#include <cstdlib>

#include "doctor/names.hpp"

namespace usher::doctor {
namespace {

bool has_attribute(cudaDeviceAttr attribute, int gpu) {
  int value = 0;
  require_cuda(cudaDeviceGetAttribute(&value, attribute, gpu), "cudaDeviceGetAttribute");
  return value != 0;
}

gpu_properties describe(int gpu) {
  cudaDeviceProp card{};
  require_cuda(cudaGetDeviceProperties(&card, gpu), "cudaGetDeviceProperties");
  char address[32] = {};
  require_cuda(cudaDeviceGetPCIBusId(address, sizeof address, gpu), "cudaDeviceGetPCIBusId");
  return {.model = card.name,
          .pci_address = address,
          .capability = card.major * 10 + card.minor,
          .memory_bytes = card.totalGlobalMem,
          .watchdog = has_attribute(cudaDevAttrKernelExecTimeout, gpu),
          .native_host_atomics = has_attribute(cudaDevAttrHostNativeAtomicSupported, gpu),
          .driver_model = has_attribute(cudaDevAttrTccDriver, gpu) ? "TCC"
                          : detail::os::batches_launches()         ? "WDDM"
                                                                   : "Linux"};
}

bool means_no_driver(cudaError_t status, const inventory& found) {
  return status == cudaErrorStubLibrary ||
         (status == cudaErrorInsufficientDriver && found.driver_version == 0);
}

bool means_no_card(cudaError_t status) {
  return status == cudaSuccess || status == cudaErrorNoDevice;
}

std::string explain_absence(cudaError_t status, const inventory& found, bool filtered) {
  if (means_no_driver(status, found))
    return "No NVIDIA driver is installed, so there is no GPU to check.";
  if (status == cudaErrorInsufficientDriver) {
    return "The NVIDIA driver supports CUDA " + version_name(found.driver_version) +
           ", which is too old for this build with CUDA " + version_name(found.runtime_version) +
           ".";
  }
  if (means_no_card(status)) {
    if (!filtered) return "The NVIDIA driver finds no GPU.";
    return "The NVIDIA driver finds no GPU with CUDA_VISIBLE_DEVICES=\"" + found.visible_devices +
           "\".";
  }
  return std::string{"The NVIDIA driver does not start: "} + cudaGetErrorString(status) + ".";
}

}  // namespace

void require_cuda(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  // Left set, this error would be blamed on the next launch.
  static_cast<void>(cudaGetLastError());
  throw driver_error{std::string{call} + ": " + cudaGetErrorString(status)};
}

inventory list_cuda_gpus() {
  inventory found;
  found.runtime_version = CUDART_VERSION;
  const char* filter = std::getenv("CUDA_VISIBLE_DEVICES");
  if (filter != nullptr) found.visible_devices = filter;
  // If this fails, so does the count, and with a better reason.
  if (cudaDriverGetVersion(&found.driver_version) != cudaSuccess) found.driver_version = 0;

  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) {
    found.absence = explain_absence(status, found, filter != nullptr);
    found.is_broken = !means_no_driver(status, found) && !means_no_card(status);
    return found;
  }
  for (int gpu = 0; gpu < count; ++gpu) found.gpus.push_back(describe(gpu));
  return found;
}

peer_claim query_cuda_peers(int from, int to) {
  int access = 0, atomics = 0;
  require_cuda(cudaDeviceCanAccessPeer(&access, from, to), "cudaDeviceCanAccessPeer");
  if (access != 0) {
    require_cuda(cudaDeviceGetP2PAttribute(&atomics, cudaDevP2PAttrNativeAtomicSupported, from, to),
                 "cudaDeviceGetP2PAttribute");
  }
  return {access != 0, atomics != 0};
}

}  // namespace usher::doctor
