// The stand-in driver's memory. Device addresses point at nothing, so a host access to one crashes.
#include <algorithm>

#include "driver/stand_in_state.hpp"

namespace stand_in {
namespace {

constexpr int card_shift = 57;  // above any address of the host's

std::size_t bytes_used(const driver_call& call, int device) {
  std::size_t used = 0;
  for (const auto& [address, held] : call->memory) {
    if (held.context->device == device) used += held.bytes;
  }
  return used;
}

CUresult check_copy(const driver_call& call, CUdeviceptr start, std::size_t bytes,
                    CUstream stream) {
  if (stream->context != current()) return call.refuse("the stream is not the current context's");
  const bool is_held = std::ranges::any_of(call->memory, [&](const auto& one) {
    const auto& [address, held] = one;
    return held.context->device == current()->device && address <= start &&
           start + bytes <= address + held.bytes;
  });
  return is_held ? CUDA_SUCCESS
                 : call.refuse("the memory is not this card's", CUDA_ERROR_INVALID_VALUE);
}

}  // namespace

std::size_t allocations_on(int device) {
  const driver_call call{__func__};
  return static_cast<std::size_t>(std::ranges::count_if(
      call->memory, [device](const auto& one) { return one.second.context->device == device; }));
}

int card_that_sees(const void* address) {
  return static_cast<int>(reinterpret_cast<CUdeviceptr>(address) >> card_shift) - 1;
}

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t bytes) {
  const driver_call call{__func__};
  if (const CUresult refusal = call.check_context_and_capture()) return refusal;
  const int device = current()->device;
  if (bytes_used(call, device) + bytes >
      call->installed.cards.at(static_cast<std::size_t>(device)).memory) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *address = call->next_address;
  call->next_address += (bytes + 255) / 256 * 256;
  call->memory[*address] = {current(), bytes};
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  const driver_call call{__func__};
  if (const CUresult refusal = call.check_context_and_capture()) return refusal;
  const auto found = call->memory.find(address);
  if (found == call->memory.end() || found->second.context != current())
    return call.refuse("the memory is not the current context's");
  call->memory.erase(found);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* /*from*/, std::size_t bytes,
                           CUstream stream) {
  return check_copy(driver_call{__func__}, to, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  if (const CUresult refusal = check_copy(driver_call{__func__}, from, bytes, stream))
    return refusal;
  std::fill_n(static_cast<char*>(to), bytes, 0);
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void* base, std::size_t bytes, unsigned flags) {
  const driver_call call{__func__};
  if (const CUresult refusal = call.check_context_and_capture()) return refusal;
  if (call->pinned.contains(base))
    return call.refuse("it is pinned already", CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  call->pinned[base] = {{current(), bytes}, (flags & CU_MEMHOSTREGISTER_PORTABLE) != 0};
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void* base) {
  const driver_call call{__func__};
  if (const CUresult refusal = call.check_context_and_capture()) return refusal;
  const auto found = call->pinned.find(base);
  if (found == call->pinned.end() || found->second.range.context != current())
    return call.refuse("the current context did not pin it");
  call->pinned.erase(found);
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* view, void* base, unsigned /*flags*/) {
  const driver_call call{__func__};
  if (current() == nullptr) return call.refuse("no context is current");
  const auto found = call->pinned.find(base);
  if (found == call->pinned.end() ||
      (!found->second.portable && found->second.range.context != current())) {
    return call.refuse("it is not pinned for the current context", CUDA_ERROR_INVALID_VALUE);
  }
  *view = reinterpret_cast<CUdeviceptr>(base) | static_cast<CUdeviceptr>(current()->device + 1)
                                                    << card_shift;
  return CUDA_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
