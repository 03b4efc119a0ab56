// The stand-in driver's streams and events. Order is kept as the set of work that each waits for.
#include <algorithm>

#include "driver/stand_in_state.hpp"

namespace stand_in {
namespace {

/// Null for a default stream that the calling thread does not have.
CUstream resolve(CUstream stream) {
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD)
    return stream;
  CUctx_st* const context = current();
  if (context == nullptr) return nullptr;
  if (stream != CU_STREAM_PER_THREAD) return &context->legacy;
  if (context->green) return nullptr;
  return &context->per_thread.try_emplace(std::this_thread::get_id(), CUstream_st{context, true})
              .first->second;
}

CUresult query_event(const driver_call& call, const CUevent_st& event) {
  ++call->queries_of_events;
  if (const CUresult refusal = call.check_context_and_capture()) return refusal;
  if (current()->device != event.context->device) return call.refuse("it is another card's");
  if (call->faulted_cards.contains(current()->device)) return CUDA_ERROR_ILLEGAL_ADDRESS;
  const auto runs = [&](int work) { return call->running.contains(work); };
  return std::ranges::any_of(event.work, runs) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

/// Puts a stream behind those that it takes turns with. Returns false if one of them is capturing.
bool take_turn(const driver_call& call, CUstream_st& stream) {
  CUctx_st& context = *stream.context;
  bool allowed = true;
  const auto follow = [&](const CUstream_st& other) {
    stream.work.insert(other.work.begin(), other.work.end());
    allowed = allowed && !other.capturing;
  };
  if (stream.blocking) follow(context.legacy);
  if (&stream != &context.legacy) return allowed;
  for (const auto& [thread, other] : context.per_thread) follow(other);
  for (const CUstream_st& other : call->streams) {
    if (other.context == &context && other.blocking) follow(other);
  }
  return allowed;
}

}  // namespace

int enqueue(CUstream stream) {
  const driver_call call{__func__};
  CUstream_st& target = *resolve(stream);
  take_turn(call, target);
  call->running.insert(++call->last_work);
  target.work.insert(call->last_work);
  return call->last_work;
}

void finish(int work) { driver_call{__func__}->running.erase(work); }

bool follows(CUstream stream, int work) {
  const driver_call call{__func__};
  CUstream_st& target = *resolve(stream);
  take_turn(call, target);
  return target.work.contains(work);
}

bool was_queried(CUstream stream) {
  const driver_call call{__func__};
  return resolve(stream)->queried;
}

std::size_t queries_of_events() { return driver_call{__func__}->queries_of_events; }

void fault(int device) { driver_call{__func__}->faulted_cards.insert(device); }

void set_capturing(CUstream stream, bool capturing) {
  const driver_call call{__func__};
  resolve(stream)->capturing = capturing;
  call->captures += capturing ? 1 : -1;
}

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  const driver_call call{__func__};
  if (current() == nullptr) return call.refuse("no context is current");
  const bool blocking = (flags & CU_STREAM_NON_BLOCKING) == 0 && !current()->green;
  *stream = &call->streams.emplace_back(CUstream_st{current(), blocking});
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  const driver_call call{__func__};
  if (call->streams.remove_if([stream](const CUstream_st& one) { return &one == stream; }) == 0)
    return call.refuse("no such stream", CUDA_ERROR_INVALID_HANDLE);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  const driver_call call{__func__};
  const CUstream_st* const found = resolve(stream);
  if (found == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  // As the 12.x documents have it, for a stream from cuGreenCtxStreamCreate.
  if (found->context->green && call->installed.version < 13000) return CUDA_ERROR_NOT_SUPPORTED;
  *context = found->context;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetGreenCtx(CUstream stream, CUgreenCtx* green) {
  const driver_call call{__func__};
  if (call->installed.version < 12040) return CUDA_ERROR_NOT_FOUND;
  const CUstream_st* const found = resolve(stream);
  if (found == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *green = found->context->green ? reinterpret_cast<CUgreenCtx>(found->context) : nullptr;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  const driver_call call{__func__};
  const CUstream_st* const found = resolve(stream);
  if (found == nullptr) return call.refuse("no such default stream", CUDA_ERROR_INVALID_HANDLE);
  *status = found->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

// The two that synchronize return at once: only a test can finish work.
CUresult cuStreamQuery(CUstream stream) {
  const driver_call call{__func__};
  if (const CUresult refusal = call.check_context_and_capture()) return refusal;
  CUstream_st* const target = resolve(stream);
  if (target == nullptr) return call.refuse("no such stream");
  if (target->capturing) return call.refuse("it spoils a capture");
  if (current()->device != target->context->device) return call.refuse("it is another card's");
  target->queried = true;
  if (call->faulted_cards.contains(current()->device)) return CUDA_ERROR_ILLEGAL_ADDRESS;
  const auto runs = [&](int work) { return call->running.contains(work); };
  return std::ranges::any_of(target->work, runs) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream /*stream*/) {
  return driver_call{__func__}.check_context_and_capture();
}

CUresult cuCtxSynchronize() {
  const driver_call call{__func__};
  if (const CUresult refusal = call.check_context_and_capture()) return refusal;
  const auto captures_here = [](const CUstream_st& one) {
    return one.capturing && one.context == current();
  };
  if (std::ranges::none_of(call->streams, captures_here)) return CUDA_SUCCESS;
  return call.refuse("it spoils a capture in any mode", CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  const driver_call call{__func__};
  CUstream_st* const found = resolve(stream);
  if (found == nullptr) return call.refuse("no such default stream", CUDA_ERROR_INVALID_HANDLE);
  if (found->capturing)
    return call.refuse("it spoils a capture", CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  found->work.insert(event->work.begin(), event->work.end());
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  const driver_call call{__func__};
  if (current() == nullptr) return call.refuse("no context is current");
  *event = &call->events.emplace_back(CUevent_st{current()});
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  const driver_call call{__func__};
  CUstream_st* const found = resolve(stream);
  if (found == nullptr || found->context != event->context)
    return call.refuse("the event is of another context", CUDA_ERROR_INVALID_HANDLE);
  if (found->capturing || !take_turn(call, *found))
    return call.refuse("it gets into a capture", CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  event->work = found->work;
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  const CUresult result = query_event(driver_call{__func__}, *event);
  const driver_call returning{"return of cuEventQuery"};
  return result;
}

CUresult cuEventDestroy(CUevent event) {
  const driver_call call{__func__};
  if (call->events.remove_if([event](const CUevent_st& one) { return &one == event; }) == 0)
    return call.refuse("no such event", CUDA_ERROR_INVALID_HANDLE);
  return CUDA_SUCCESS;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
