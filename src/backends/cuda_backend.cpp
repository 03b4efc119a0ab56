// A participant on a GPU: its memory, its stream, and the work that it was told to watch.
#include <optional>
#include <utility>

#include "backends/cuda_arrays.hpp"
#include "backends/cuda_driver.hpp"
#include "backends/cuda_launch_error.hpp"
#include "backends/cuda_watcher.hpp"
#include "backends/kernel_registry.hpp"

namespace usher::detail {
namespace {

bool is_default(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus capture{};
  const CUresult result = USHER_TRY_CU(cuStreamIsCapturing, stream, &capture);
  return result == CUDA_SUCCESS && capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

class cuda_backend final : public gpu_backend {
 public:
  cuda_backend(backend_owner& owner, participant_info info, u64 arena_bytes, gpu_context where)
      : gpu_backend{owner, std::move(info), arena_bytes}, where_{std::move(where)} {
    try {
      set_up();
    } catch (...) {
      shut_down();
      throw;
    }
  }

  ~cuda_backend() override { shut_down(); }

  [[nodiscard]] CUstream_st* stream() const override {
    return where_.has_stream ? where_.stream : own_stream_;
  }

  [[nodiscard]] CUctx_st* context() const override { return where_.context; }

  [[nodiscard]] std::shared_ptr<void> make_current() const override {
    return std::make_shared<current_context>(where_);
  }

  [[nodiscard]] bool enter_context() const override {
    return push_context(where_.context, where_.turn.get());
  }

  void leave_context(bool has_turn) const noexcept override {
    pop_context(has_turn ? where_.turn.get() : nullptr);
  }

  [[nodiscard]] bool uses_default_stream() const override {
    return where_.has_stream && is_default(where_.stream);
  }

  [[nodiscard]] bool fills_default_stream() const override { return ended() < last_in_default_; }

  void expect_launch() override {
    if (uses_default_stream()) note_default_stream_work(started() + 1);
  }

  // A blocking stream would have this order by itself, but then a later cudaMemcpy would wait for
  // kernels that wait for the host. So the stream is not one, and waits for events.
  void follow_default_streams() const noexcept override {
    const std::shared_lock open{closing_};
    if (where_.has_stream || is_closed_) return;
    quietly_in(where_.context, where_.turn, [this] {
      const bool is_exposed = is_exposed_;
      if (is_exposed && is_capturing(own_stream_)) return;
      // A green context has a default stream of its own, and no per-thread one.
      if (where_.turn && (is_exposed || !where_.keep)) follow(CU_STREAM_LEGACY, after_legacy_);
      // An event in the per-thread stream comes after the work in both default streams, and after
      // no other. One in the legacy stream would also wait for every blocking stream, and spoil a
      // capture in any of them.
      const ensured_context primary{where_.memory_context};
      if (!is_capturing(CU_STREAM_PER_THREAD)) follow(CU_STREAM_PER_THREAD, after_per_thread_);
    });
  }

  // The program may now capture in the stream, which a query would spoil, or put work there that
  // nobody is to wait for.
  void expose() override {
    if (is_exposed_) return;
    const std::shared_lock open{closing_};
    if (is_closed_) return;
    const relaxed_capture relaxed;
    std::optional<ensured_context> scope;
    std::unique_lock lock{exposure_mutex_};
    // Only running work needs an event, and so the context, whose turn comes before this lock.
    if (!is_idle()) {
      lock.unlock();
      scope.emplace(where_.context, where_.turn);
      lock.lock();
    }
    watcher_->switch_to_events();
    is_exposed_ = true;
  }

  void watch(CUstream_st* watched) override {
    if (watched == own_stream_ && watch_unless_exposed()) return;
    expose();
    const relaxed_capture relaxed;
    if (!is_default(watched)) {
      const stream_owner own{where_.context, where_.turn};
      watch_in(watched == own_stream_ ? own : owner_of(watched), watched);
      return;
    }
    const stream_owner primary{where_.memory_context};
    if (watched == CU_STREAM_PER_THREAD || !where_.turn) {
      watch_in(primary, watched);
      return;
    }
    watch_in({where_.context, where_.turn}, watched);
    // A launch that was made without `make_current` is in the whole card's default stream.
    CUcontext current = nullptr;
    USHER_CU(cuCtxGetCurrent, &current);
    if (current == primary.context) watch_in(primary, watched);
  }

  void look_for_end() override { watcher_->poll_for_end(); }
  void update_ended() override { watcher_->query_now(); }

  [[nodiscard]] bool turns_out_idle() override {
    watcher_->await_query();
    return is_idle();
  }

  void launch(CUfunc_st* function, launch_shape shape, CUstream_st* stream,
              void** arguments) const override {
    const CUresult result =
        USHER_TRY_CU(cuLaunchKernel, function, shape.blocks, 1, 1, shape.threads_per_block, 1, 1,
                     static_cast<unsigned>(shape.shared_bytes), stream, arguments, nullptr);
    if (result != CUDA_SUCCESS) throw error{errc::cuda_error, describe(result), {}, info().name};
  }

  void check_last_launch(last_error_reader read) override {
    const std::optional<std::string> refusal = take_launch_error(read);
    if (!refusal) return;
    note_started();
    fail({errc::cuda_error, no_object, 0}, error{errc::cuda_error, *refusal, {}, info().name});
    note_ended();
  }

  [[nodiscard]] int cache_preference() const override {
    CUfunc_cache preference{};
    USHER_CU(cuCtxGetCacheConfig, &preference);
    return preference;
  }

  [[nodiscard]] bool lacks_kernels() const override { return loaded_through_ < newest_kernel(); }

  void load_kernels() override {
    const std::shared_lock open{closing_};
    if (is_closed_) return;
    const relaxed_capture relaxed;
    const current_context scope{where_};
    loaded_through_ = load_kernels_after(loaded_through_);
  }

  [[nodiscard]] std::shared_ptr<char> allocate(u64 bytes) override {
    std::shared_ptr<char> memory = arrays_.allocate(bytes);
    fill(memory.get(), bytes, {"\0", 1});
    return memory;
  }

  void free_released() noexcept override { arrays_.free_released(); }
  [[nodiscard]] bool may_have_released() const override { return arrays_.may_have_released(); }
  void upload(char* to, const void* from, u64 bytes) override { arrays_.upload(to, from, bytes); }
  void download(void* to, const char* from, u64 bytes) override {
    arrays_.download(to, from, bytes);
  }
  std::shared_ptr<const char> view(const char* from, u64 bytes) override {
    std::shared_ptr<char> copy = owner().reads.borrow(bytes);
    arrays_.download(copy.get(), from, bytes);
    return copy;
  }

  void shut_down() noexcept override {
    {
      const std::lock_guard unused{closing_};
      is_closed_ = true;
    }
    if (watcher_) watcher_->stop();
    if (memory_ == 0) return;
    // Kernels that nobody watches may still be on their way out. cuMemFree waits for all of the
    // card's. cuCtxSynchronize on the whole card would also spoil any other thread's capture.
    quietly_in(where_.context, where_.turn, [this] {
      if (where_.keep) USHER_TRY_CU(cuCtxSynchronize, );
      keep_spare(after_legacy_, nullptr);
      keep_spare(after_per_thread_, nullptr);
      if (own_stream_ == nullptr) return;
      USHER_TRY_CU(cuStreamSynchronize, own_stream_);
      USHER_TRY_CU(cuStreamDestroy, own_stream_);
    });
    arrays_.free_all();
    quietly_in(where_.memory_context, {}, [this] { USHER_TRY_CU(cuMemFree, memory_); });
    memory_ = 0;
    own_stream_ = nullptr;
    where_.keep.reset();
  }

 private:
  void set_up() {
    const relaxed_capture relaxed;
    CUdeviceptr header_view = 0;
    {
      const current_context scope{where_.memory_context};
      USHER_CU(cuMemAlloc, &memory_, layout().bytes);
      USHER_CU(cuMemHostGetDevicePointer, &header_view, &owner().shared().header, 0);
    }
    const current_context scope{where_};
    USHER_CU(cuStreamCreate, &own_stream_, CU_STREAM_NON_BLOCKING);
    set_memory(bit_cast<char*>(memory_), bit_cast<char*>(header_view - pinned_from));
    renew_memory();
    load_kernels();
    watcher_ = std::make_unique<event_watcher>(where_.memory_context, own_stream_,
                                               [this](CUresult result) { end_work(result); });
  }

  // A copy rather than a memset, which may need multiprocessors that waiting kernels hold.
  void renew_memory() override {
    const relaxed_capture relaxed;
    const current_context scope{where_};
    const os::mapping image{layout().workspaces_at};
    describe_to(*reinterpret_cast<local_state*>(image.data()));
    USHER_CU(cuMemcpyHtoDAsync, memory_, image.data(), image.size(), own_stream_);
    USHER_CU(cuStreamSynchronize, own_stream_);
  }

  /// A failure here is the context's, and the launch that follows meets it too.
  void follow(CUstream earlier, std::atomic<CUevent>& spare) const {
    CUevent event = spare.exchange(nullptr);
    if (record_event(earlier, event) != CUDA_SUCCESS) return;
    USHER_TRY_CU(cuStreamWaitEvent, own_stream_, event, 0);
    keep_spare(spare, event);
  }

  static void keep_spare(std::atomic<CUevent>& spare, CUevent event) {
    if (CUevent other = spare.exchange(event)) USHER_TRY_CU(cuEventDestroy, other);
  }

  void note_default_stream_work(u64 number) {
    owner().has_used_default_stream = true;
    last_in_default_ = number;
  }

  bool watch_unless_exposed() {
    if (is_exposed_) return false;
    const std::lock_guard lock{exposure_mutex_};
    if (is_exposed_) return false;
    if (os::batches_launches()) {
      const relaxed_capture relaxed;
      USHER_TRY_CU(cuStreamQuery, own_stream_);  // as in watch_in
    }
    note_started();
    watcher_->add(nullptr, false);
    return true;
  }

  void watch_in(const stream_owner& source, CUstream watched) {
    const ensured_context scope{source.context, source.turn};
    if (source.context != where_.context) require_this_card();
    if (is_capturing(watched)) return;  // nothing runs until the graph is launched
    const bool is_own = source.context == where_.context;
    CUevent event = is_own ? watcher_->take_spare() : nullptr;
    const CUresult result = record_event(watched, event);
    // Or the launch could stay in its batch, while a kernel that has started waits for it.
    if (os::batches_launches()) USHER_TRY_CU(cuStreamQuery, watched);
    note_started();
    if (is_default(watched)) note_default_stream_work(started());
    if (result == CUDA_SUCCESS) {
      watcher_->add(event, is_own);
    } else {
      end_work(result);  // most likely the kernel has faulted already
    }
  }

  void require_this_card() const {
    CUdevice device = 0;
    if (USHER_TRY_CU(cuCtxGetDevice, &device) != CUDA_SUCCESS || device == where_.device) return;
    throw error{errc::invalid_argument,
                "the stream belongs to GPU " + std::to_string(device),
                {},
                info().name};
  }

  void end_work(CUresult result) {
    if (result != CUDA_SUCCESS) {
      fail({errc::kernel_fault, no_object, 0},
           error{errc::kernel_fault, describe(result), {}, info().name});
      note_later_fault(describe(result));
    }
    note_ended();
  }

  gpu_context where_;
  mutable gate closing_;  // shared by the calls that other participants' launches make
  bool is_closed_ = false;
  std::mutex exposure_mutex_;  // keeps the watcher from changing its ways during an `add`
  std::atomic<bool> is_exposed_ = false;
  device_arrays arrays_{where_.memory_context};
  CUdeviceptr memory_ = 0;
  CUstream own_stream_ = nullptr;
  mutable std::atomic<CUevent> after_legacy_ = nullptr;  // events that `follow` uses again
  mutable std::atomic<CUevent> after_per_thread_ = nullptr;
  std::atomic<u64> loaded_through_ = 0;
  std::atomic<u64> last_in_default_ = 0;  // the number of the last work watched in a default stream
  std::unique_ptr<event_watcher> watcher_;
};

}  // namespace

std::unique_ptr<backend> make_gpu_backend(backend_owner& owner, participant_info info,
                                          u64 arena_bytes, gpu_context where) {
  return std::make_unique<cuda_backend>(owner, std::move(info), arena_bytes, std::move(where));
}

}  // namespace usher::detail
