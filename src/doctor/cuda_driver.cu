// The driver interface on the CUDA runtime. No kernel here waits for anything, and the host waits
// for a kernel or a copy only until a deadline.
#include <atomic>
#include <chrono>
#include <map>

#include "doctor/cuda_inventory.cuh"

namespace usher::doctor {
namespace {

using steady = std::chrono::steady_clock;

// Large enough that a launch is a small part of a move's time.
constexpr std::size_t buffer_bytes = std::size_t{16} << 20;
constexpr unsigned buffer_words = buffer_bytes / sizeof(std::uint32_t);
constexpr unsigned buffer_lines = buffer_bytes / sizeof(uint4);
constexpr unsigned block_threads = 256;
static_assert(buffer_lines % block_threads == 0, "the kernels have no bounds check");

constexpr std::chrono::seconds patience{10};

__global__ void fill_words(std::uint32_t* words, std::uint32_t seed) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  words[i] = seed ^ (i * pattern_step);
}

__global__ void move_lines(uint4* target, const uint4* source) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  target[i] = source[i];
}

__global__ void add_ones(std::uint32_t* counter, unsigned adds) {
  for (unsigned i = 0; i < adds; ++i) atomicAdd_system(counter, 1u);
}

// Unlike <<<...>>>, this returns the launch's own status, not whatever error came last.
template <class... Parameters>
void launch(void (*kernel)(Parameters...), unsigned blocks, unsigned threads, cudaStream_t stream,
            Parameters... arguments) {
  void* addresses[] = {static_cast<void*>(&arguments)...};
  require_cuda(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), dim3{blocks}, dim3{threads},
                                addresses, 0, stream),
               "cudaLaunchKernel");
}

template <auto Release>
struct releaser {
  template <class T>
  void operator()(T* resource) const {
    // The report is already written, and the runtime may be unloading.
    static_cast<void>(Release(resource));
  }
};

struct gpu_resources {
  std::unique_ptr<CUstream_st, releaser<cudaStreamDestroy>> stream;
  std::unique_ptr<std::uint32_t, releaser<cudaFree>> words;
};

struct resources {
  std::unique_ptr<std::uint32_t, releaser<cudaFreeHost>> pinned;
  std::map<int, gpu_resources> gpus;
};

class cuda_driver final : public driver {
 public:
  ~cuda_driver() override {
    // Freeing memory would wait for the operation that hangs.
    [[maybe_unused]] const auto* const left_to_the_gpu = lost_ ? held_.release() : nullptr;
  }

  inventory list() override { return list_cuda_gpus(); }

  peer_claim claim(int from, int to) override { return query_cuda_peers(from, to); }

  void fill(place where, std::uint32_t seed) override {
    if (where == host) {
      std::uint32_t* words = pinned();
      for (unsigned i = 0; i < buffer_words; ++i) words[i] = seed ^ (i * pattern_step);
      return;
    }
    const gpu_resources& gpu = select(where);
    launch(fill_words, buffer_words / block_threads, block_threads, gpu.stream.get(),
           gpu.words.get(), seed);
    finish(gpu.stream.get(), [] {});
  }

  double move(const path& way) override {
    if (way.touches_host()) return timed_move(way);
    // Without peer access, a copy would quietly go through the host. It is turned off again because
    // some systems allow a GPU only eight peers at once.
    set_peer_access(way.from, way.to, true);
    set_peer_access(way.to, way.from, true);
    const double seconds = timed_move(way);
    set_peer_access(way.from, way.to, false);
    set_peer_access(way.to, way.from, false);
    return seconds;
  }

  std::span<const std::uint32_t> host_words() override { return {pinned(), buffer_words}; }

  race_counts race_system_atomics(int gpu) override {
    // One thread a block, so that the compiler has no warp to merge into one add.
    constexpr unsigned blocks = 32;
    constexpr unsigned adds_each = 4096;
    constexpr int adds_per_poll = 64;
    constexpr std::chrono::microseconds gap{2};

    const cudaStream_t stream = select(gpu).stream.get();
    const std::atomic_ref<std::uint32_t> counter{*pinned()};
    counter.store(0, std::memory_order_relaxed);
    race_counts counts{.issued = std::uint64_t{blocks} * adds_each};
    std::uint32_t left_by_cpu = 0;
    launch(add_ones, blocks, 1, stream, address_of(host), adds_each);
    finish(stream, [&] {
      for (int i = 0; i < adds_per_poll; ++i) {
        const std::uint32_t seen = counter.fetch_add(1, std::memory_order_relaxed);
        if (seen != left_by_cpu) ++counts.interleaved;
        left_by_cpu = seen + 1;
        ++counts.issued;
        // Without a gap, the CPU would keep the cache line from the GPU.
        for (const auto resume = steady::now() + gap; steady::now() < resume;) {
        }
      }
    });
    counts.counted = counter.load(std::memory_order_relaxed);
    return counts;
  }

 private:
  // Makes the GPU current, and gives it a stream and a buffer on first use.
  const gpu_resources& select(int ordinal) {
    if (lost_) throw driver_lost{};
    require_cuda(cudaSetDevice(ordinal), "cudaSetDevice");
    gpu_resources& gpu = held_->gpus[ordinal];
    if (!gpu.stream) {
      cudaStream_t stream = nullptr;
      require_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
      gpu.stream.reset(stream);
    }
    if (!gpu.words) {
      void* memory = nullptr;
      require_cuda(cudaMalloc(&memory, buffer_bytes), "cudaMalloc");
      gpu.words.reset(static_cast<std::uint32_t*>(memory));
    }
    return gpu;
  }

  std::uint32_t* pinned() {
    if (lost_) throw driver_lost{};
    if (!held_->pinned) {
      void* memory = nullptr;
      require_cuda(
          cudaHostAlloc(&memory, buffer_bytes, cudaHostAllocPortable | cudaHostAllocMapped),
          "cudaHostAlloc");
      held_->pinned.reset(static_cast<std::uint32_t*>(memory));
    }
    return held_->pinned.get();
  }

  // A buffer's address on the current GPU. A GPU's buffer must exist already.
  std::uint32_t* address_of(place where) {
    if (where != host) return held_->gpus.at(where).words.get();
    void* mapped = nullptr;
    require_cuda(cudaHostGetDevicePointer(&mapped, pinned(), 0), "cudaHostGetDevicePointer");
    return static_cast<std::uint32_t*>(mapped);
  }

  void set_peer_access(int from, int to, bool enabled) {
    select(from);
    if (!query_cuda_peers(from, to).access) return;
    if (!enabled)
      return require_cuda(cudaDeviceDisablePeerAccess(to), "cudaDeviceDisablePeerAccess");
    const cudaError_t status = cudaDeviceEnablePeerAccess(to, 0);
    // A move that failed leaves it on.
    if (status == cudaErrorPeerAccessAlreadyEnabled) return static_cast<void>(cudaGetLastError());
    require_cuda(status, "cudaDeviceEnablePeerAccess");
  }

  double timed_move(const path& way) {
    const bool pulled = way.how == method::load || way.from == host;
    const place other = pulled ? way.from : way.to;
    if (other != host) select(other);
    const cudaStream_t stream = select(pulled ? way.to : way.from).stream.get();
    const bool by_copy = way.how == method::copy;
    void* target = by_copy && way.to == host ? pinned() : address_of(way.to);
    const void* source = by_copy && way.from == host ? pinned() : address_of(way.from);

    const auto start = steady::now();
    if (!by_copy) {
      launch(move_lines, buffer_lines / block_threads, block_threads, stream,
             static_cast<uint4*>(target), static_cast<const uint4*>(source));
    } else if (way.touches_host()) {
      const cudaMemcpyKind kind = pulled ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
      require_cuda(cudaMemcpyAsync(target, source, buffer_bytes, kind, stream), "cudaMemcpyAsync");
    } else {
      require_cuda(cudaMemcpyPeerAsync(target, way.to, source, way.from, buffer_bytes, stream),
                   "cudaMemcpyPeerAsync");
    }
    finish(stream, [] {});
    return std::chrono::duration<double>{steady::now() - start}.count();
  }

  // Polls rather than synchronizes, because a broken path can hang as well as lose data.
  template <class Work>
  void finish(cudaStream_t stream, Work meanwhile) {
    const auto deadline = steady::now() + patience;
    for (;;) {
      // Read before the query, so that a process that was stopped is not taken for a hung GPU.
      const bool late = steady::now() > deadline;
      const cudaError_t status = cudaStreamQuery(stream);
      if (status == cudaSuccess) return;
      lost_ = late || status != cudaErrorNotReady;
      if (status != cudaErrorNotReady) require_cuda(status, "cudaStreamQuery");
      if (late) throw driver_error{"not finished after " + std::to_string(patience.count()) + " s"};
      meanwhile();
    }
  }

  std::unique_ptr<resources> held_ = std::make_unique<resources>();
  bool lost_ = false;
};

}  // namespace

std::unique_ptr<driver> make_system_driver() { return std::make_unique<cuda_driver>(); }

}  // namespace usher::doctor
