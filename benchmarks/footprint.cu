// Registers and memory.
#include <cuda.h>

#include "backends/read_buffers.hpp"
#include "cases.hpp"
#include "cuda_support.cuh"

namespace bench {
namespace {

using std::uint64_t;

__global__ void with_nothing(uint64_t* out) { out[threadIdx.x] += 1; }

__global__ void with_fetch_add(usher::atomic_ref<uint64_t> counter, uint64_t* out) {
  out[threadIdx.x] += counter.fetch_add(1, usher::memory_order::relaxed);
}

__global__ void with_array_fetch_add(usher::atomic_array_ref<uint64_t> bins, uint64_t* out) {
  out[threadIdx.x] += bins[threadIdx.x].fetch_add(1, usher::memory_order::relaxed);
}

__global__ void with_array_add(usher::atomic_array_ref<uint64_t> bins, uint64_t* out) {
  bins[threadIdx.x].add(out[threadIdx.x]);
}

__global__ void with_lock(usher::mutex_ref lock, uint64_t* out) {
  const usher::lock_guard guard{lock};
  out[threadIdx.x] += 1;
}

__global__ void with_barrier(usher::barrier_ref barrier, uint64_t* out) {
  barrier.arrive_and_wait(usher::team::grid());
  out[threadIdx.x] += 1;
}

__global__ void with_range(usher::work_range_ref range, uint64_t* out) {
  range.for_each([out](uint64_t index) { out[index] += 1; });
}

__global__ void with_drain(usher::work_queue_ref<uint64_t> queue) {
  queue.drain([](uint64_t task, usher::worker<uint64_t>& worker) {
    if (task != 0) worker.push(task - 1);
  });
}

template <class Kernel>
summary registers_of(Kernel kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  return {static_cast<double>(attributes.numRegs)};
}

double free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return static_cast<double>(free);
}

/// The size of the pinned range that holds `address`, as the driver has it.
double pinned_bytes_around(void* address) {
  void* entry = nullptr;
  cudaDriverEntryPointQueryResult found{};
#if CUDART_VERSION >= 12050
  check(cudaGetDriverEntryPointByVersion("cuPointerGetAttribute", &entry, 12000, cudaEnableDefault,
                                         &found));
#else
  check(cudaGetDriverEntryPoint("cuPointerGetAttribute", &entry, cudaEnableDefault, &found));
#endif
  std::size_t bytes = 0;
  const CUresult result = reinterpret_cast<decltype(&cuPointerGetAttribute)>(entry)(
      &bytes, CU_POINTER_ATTRIBUTE_RANGE_SIZE, reinterpret_cast<CUdeviceptr>(address));
  verify(result == CUDA_SUCCESS, "the size of the pinned range");
  return static_cast<double>(bytes);
}

}  // namespace

std::string gpu_name() {
  cudaDeviceProp facts{};
  check(cudaGetDeviceProperties(&facts, 0));
  return facts.name;
}

void registers(suite& run) {
  const summary plain = registers_of(with_nothing);
  const auto add = [&](const std::string& call, auto kernel) {
    run.add({"registers_" + call, "registers", registers_of(kernel), plain});
  };
  add("fetch_add", with_fetch_add);
  add("array_fetch_add", with_array_fetch_add);
  add("array_add", with_array_add);
  add("lock", with_lock);
  add("barrier", with_barrier);
  add("work_range", with_range);
  add("drain", with_drain);
}

void memory(suite& run) {
  usher::arbiter arbiter;
  const std::vector<usher::participant> seven = arbiter.split_gpu(0, 7);
  const double before = free_device_bytes();
  const usher::participant whole = arbiter.attach_gpu(0);
  const usher::work_queue<uint64_t> queue{arbiter};
  for (const usher::participant& p : seven) static_cast<void>(queue.ref(p));
  static_cast<void>(queue.ref(whole));
  const usher::mailbox<uint64_t> mail{arbiter, 8};
  for (const usher::participant& p : seven) static_cast<void>(mail.ref(p, p.index()));
  static_cast<void>(mail.ref(whole, 7));
  const double device = before - free_device_bytes();
  const usher::buffer<char> marker{arbiter, 1};
  using usher::detail::read_buffers;
  constexpr double for_reads = read_buffers::count * read_buffers::bytes_each;
  // Each is set beside its limit.
  run.add({"memory_pinned",
           "MB",
           {(pinned_bytes_around(marker.ref(whole).data()) + for_reads) / 1e6},
           summary{64},
           at_most(1)});
  run.add({"memory_on_device", "MB", {device / 1e6}, summary{256}, at_most(1)});
}

}  // namespace bench
