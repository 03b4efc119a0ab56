// The stand-in driver's cards and contexts.
#if defined(_WIN32)
#include "support/windows.hpp"
#else
#include <pthread.h>
#endif

#include <algorithm>
#include <cstdio>

#include "driver/stand_in_state.hpp"

struct CUdevResourceDesc_st {
  unsigned processors;
};

namespace stand_in {
namespace {

std::mutex books_mutex;
books the_books;
std::list<CUdevResourceDesc_st> descriptions;

/// A thread's contexts stop being current when it ends.
struct context_stack {
  ~context_stack() {
    const std::lock_guard lock{books_mutex};
    while (!entries.empty()) pop();
  }

  CUcontext pop() {
    CUctx_st* const top = entries.back();
    top->current_on.erase(top->current_on.find(std::this_thread::get_id()));
    entries.pop_back();
    return top;
  }

  std::vector<CUcontext> entries;
};

/// Not a `thread_local`, whose destructor would have each new thread wait for the dynamic loader.
context_stack& stack() {
#if defined(_WIN32)
  static const DWORD key = FlsAlloc([](void* ended) { delete static_cast<context_stack*>(ended); });
  if (FlsGetValue(key) == nullptr) FlsSetValue(key, new context_stack);
  return *static_cast<context_stack*>(FlsGetValue(key));
#else
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* ended) { delete static_cast<context_stack*>(ended); });
    return made;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new context_stack);
  return *static_cast<context_stack*>(pthread_getspecific(key));
#endif
}

thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

const card& card_at(CUdevice device) {
  return the_books.installed.cards.at(static_cast<std::size_t>(device));
}

CUcontext make_context(CUdevice device, unsigned processors, bool green) {
  CUctx_st& made = the_books.contexts.emplace_back(CUctx_st{device, processors, green});
  made.legacy.context = &made;
  return &made;
}

CUresult push(const driver_call& call, CUcontext context) {
  if (context == nullptr || context->destroyed) return call.refuse("no such context");
  if (context->green &&
      context->current_on.count(std::this_thread::get_id()) != context->current_on.size()) {
    return call.refuse("the green context is current on another thread");
  }
  context->current_on.insert(std::this_thread::get_id());
  stack().entries.push_back(context);
  return CUDA_SUCCESS;
}

CUdevResource resource_of(unsigned processors) {
  CUdevResource resource{};
  resource.type = CU_DEV_RESOURCE_TYPE_SM;
  resource.sm.smCount = processors;
  return resource;
}

}  // namespace

driver_call::driver_call(const char* name) : name_{name}, lock_{books_mutex} {
  const std::string versioned{name};
  const auto pause = the_books.pauses.extract(versioned.substr(0, versioned.find("_v2")));
  if (!pause) return;
  lock_.unlock();
  pause.mapped()();
  lock_.lock();
}

books* driver_call::operator->() const { return &the_books; }

CUresult driver_call::refuse(const char* why, CUresult result) const {
  the_books.violations += std::string{name_} + ": " + why + "\n";
  return result;
}

CUresult driver_call::check_capture() const {
  if (the_books.captures == 0 || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
    return CUDA_SUCCESS;
  return refuse("it spoils a capture", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult driver_call::check_context_and_capture() const {
  return current() == nullptr ? refuse("no context is current") : check_capture();
}

CUcontext current() { return stack().entries.empty() ? nullptr : stack().entries.back(); }

void install(const machine& wanted) {
  const driver_call call{__func__};
  stack().entries.clear();
  the_books = {};
  the_books.installed = wanted;
}

void before_next(const std::string& name, std::function<void()> pause) {
  driver_call{__func__}->pauses[name] = std::move(pause);
}

std::string violations() { return driver_call{__func__}->violations; }

bool was_opened(int device) { return driver_call{__func__}->primaries.contains(device); }

std::size_t live_resources() {
  const driver_call call{__func__};
  const auto greens = std::ranges::count_if(
      call->contexts, [](const CUctx_st& one) { return one.green && !one.destroyed; });
  return static_cast<std::size_t>(greens) + call->memory.size() + call->pinned.size() +
         call->streams.size() + call->events.size();
}

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

CUresult cuInit(unsigned /*flags*/) {
  const driver_call call{__func__};
  if (call->installed.on_init != CUDA_SUCCESS) return call->installed.on_init;
  return call->installed.cards.empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  *version = driver_call{__func__}->installed.version;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char** text) {
  *text = result == CUDA_ERROR_OUT_OF_MEMORY        ? "out of memory"
          : result == CUDA_ERROR_DEVICE_UNAVAILABLE ? "the device is busy or unavailable"
          : result == CUDA_ERROR_ILLEGAL_ADDRESS    ? "an illegal memory access"
                                                    : "refused by the stand-in";
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = static_cast<int>(driver_call{__func__}->installed.cards.size());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  const driver_call call{__func__};
  std::snprintf(name, static_cast<std::size_t>(length), "Stand-in %d", card_at(device).capability);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char* address, int length, CUdevice device) {
  const driver_call call{__func__};
  std::snprintf(address, static_cast<std::size_t>(length), "%s",
                card_at(device).pci_address.c_str());
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  const driver_call call{__func__};
  const card& asked = card_at(device);
  const std::map<CUdevice_attribute, int> known{
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, asked.capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, asked.capability % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, static_cast<int>(asked.processors)},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048}};
  if (!known.contains(which)) return call.refuse("unknown attribute", CUDA_ERROR_INVALID_VALUE);
  *value = known.at(which);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  const driver_call call{__func__};
  if (card_at(device).on_open != CUDA_SUCCESS) return card_at(device).on_open;
  CUcontext& primary = call->primaries[device];
  if (primary == nullptr) primary = make_context(device, card_at(device).processors, false);
  *context = primary;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) { return push(driver_call{__func__}, context); }

CUresult cuCtxPopCurrent(CUcontext* context) {
  const driver_call call{__func__};
  if (current() == nullptr) return call.refuse("no context is current");
  *context = stack().pop();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  const driver_call call{__func__};
  if (current() != nullptr) stack().pop();
  return context == nullptr ? CUDA_SUCCESS : push(call, context);
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current();
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCacheConfig(CUfunc_cache* preference) {
  if (current() == nullptr) return driver_call{__func__}.refuse("no context is current");
  *preference = CU_FUNC_CACHE_PREFER_NONE;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  const driver_call call{__func__};
  if (current() == nullptr) return call.refuse("no context is current");
  *device = current()->device;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetDevResource(CUdevice device, CUdevResource* resource,
                                CUdevResourceType /*type*/) {
  const driver_call call{__func__};
  if (call->installed.version < 12040) return CUDA_ERROR_NOT_FOUND;
  *resource = resource_of(card_at(device).processors);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevResource(CUcontext context, CUdevResource* resource,
                             CUdevResourceType /*type*/) {
  if (driver_call{__func__}->installed.version < 12040) return CUDA_ERROR_NOT_FOUND;
  *resource = resource_of(context->processors);
  return CUDA_SUCCESS;
}

// Groups come in steps of 8, or of 2 with the flag that a 12.4 driver lacks.
CUresult cuDevSmResourceSplitByCount(CUdevResource* groups, unsigned* count,
                                     const CUdevResource* whole, CUdevResource* /*remainder*/,
                                     unsigned flags, unsigned least) {
  const driver_call call{__func__};
  if (flags != 0 && call->installed.version < 12050) return CUDA_ERROR_INVALID_VALUE;
  const unsigned step = flags != 0 ? 2 : 8;
  const unsigned size = (least + step - 1) / step * step;
  *count = std::min(*count, whole->sm.smCount / size);
  std::fill_n(groups, *count, resource_of(size));
  return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc* description, CUdevResource* groups,
                                   unsigned count) {
  const driver_call call{__func__};
  if (count != 1 && call->installed.version < 12050) return CUDA_ERROR_NOT_SUPPORTED;
  *description = &descriptions.emplace_back(CUdevResourceDesc_st{count * groups->sm.smCount});
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx* green, CUdevResourceDesc description, CUdevice device,
                          unsigned /*flags*/) {
  const driver_call call{__func__};
  *green = reinterpret_cast<CUgreenCtx>(make_context(device, description->processors, true));
  return CUDA_SUCCESS;
}

CUresult cuCtxFromGreenCtx(CUcontext* context, CUgreenCtx green) {
  *context = reinterpret_cast<CUcontext>(green);
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  const driver_call call{__func__};
  auto* const context = reinterpret_cast<CUcontext>(green);
  if (!context->current_on.empty()) return call.refuse("it is still current");
  if (std::ranges::count(call->streams, context, &CUstream_st::context) != 0)
    return call.refuse("it still has streams");
  context->destroyed = true;
  return CUDA_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
