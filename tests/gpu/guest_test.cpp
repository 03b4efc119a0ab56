// usher beside a program's own CUDA calls, and kernels of shapes that it does not choose.
#include <thread>

#include "gpu/workloads.hpp"

namespace gpu_test {
namespace {

TEST_CASE("a launch sees what the default stream wrote before it", "[guest]") {
  constexpr std::size_t size = std::size_t{1} << 20;
  const bool copy = GENERATE(true, false);
  const bool whole = GENERATE(true, false);
  fixture s;
  const usher::participant gpu = whole ? s.arbiter.attach_gpu(0) : s.arbiter.split_gpu(0, 2)[1];
  const usher::atomic<u32> misses{s.arbiter, 0};
  void* memory = nullptr;
  // Clearing this much takes long enough for a launch to overtake it.
  constexpr std::size_t cleared = 256 * size;
  check_cuda(cudaMalloc(&memory, cleared));
  const std::shared_ptr<void> owner{memory, cudaFree};
  unsigned char* const last = static_cast<unsigned char*>(memory) + cleared - size;
  for (unsigned char round = 1; round <= 200; ++round) {
    const std::vector<unsigned char> fresh(size, round);
    const compare_job job{last, size, round, misses.ref(gpu)};
    check_cuda(copy ? cudaMemcpy(last, fresh.data(), size, cudaMemcpyHostToDevice)
                    : cudaMemset(memory, round, cleared));
    launch(gpu, size, job);
    gpu.wait();
  }
  CHECK(misses.load() == 0);
}

TEST_CASE("another thread captures a graph while usher's work runs", "[guest]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const owned_stream stream = make_stream();
  forest trees{s.arbiter};
  trees.start_on(gpu, {gpu.multiprocessors(), 64});
  trees.started.wait(0);

  cudaGraph_t graph = nullptr;
  cudaError_t captured = cudaErrorUnknown;
  std::thread{[&] {
    cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal);
    std::this_thread::sleep_for(std::chrono::milliseconds{200});
    captured = cudaStreamEndCapture(stream.get(), &graph);
  }}.join();
  trees.queue.close();
  CHECK(captured == cudaSuccess);
  CHECK_FALSE(failure_of(s.arbiter).has_value());
  cudaGraphDestroy(graph);
}

TEST_CASE("a launch that CUDA refused is not waited for as a success", "[guest]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::mutex lock{s.arbiter};
  const usher::buffer<u32> count{s.arbiter, 1};
  const mixed_lock_job job{lock.ref(gpu), count.ref(gpu)};
  CHECK_THROWS(enqueue(mixed_lock_kernel(), {1, 2048}, job, gpu.stream()));
  CHECK_THROWS_WITH((watch(gpu, gpu.stream()), s.arbiter.wait()), Catch::Contains("launch"));
}

TEST_CASE("a block takes a lock thread by thread, and then together", "[guest]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::mutex lock{s.arbiter};
  const usher::buffer<u32> count{s.arbiter, 1};
  start(gpu, mixed_lock_kernel(), {8}, mixed_lock_job{lock.ref(gpu), count.ref(gpu)});
  s.arbiter.wait();
  CHECK(count[0] == 8 * (64 * (1 + 2 + 3) + 1));
}

TEST_CASE("each warp of a block gets a task while the others are held in theirs", "[guest]") {
  // Of a block that is alone on its multiprocessor, the first four warps are its regular workers.
  const unsigned absent = GENERATE(0U, 3U, 4U);
  const unsigned held = GENERATE_COPY(1U, 8 - absent);
  const bool cancels = GENERATE(false, true);
  CAPTURE(absent, held, cancels);
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::work_queue<int> queue{s.arbiter};
  const usher::atomic<u32> started{s.arbiter};
  const usher::atomic<u32> go{s.arbiter};
  start(gpu, hold_kernel(), {1, 256},
        hold_job{queue.ref(gpu), started.ref(gpu), go.ref(gpu), absent});
  for (u32 before = 0; before < held; ++before) {
    queue.push(0);
    started.wait(before);
  }
  if (cancels) {
    queue.cancel();
  } else {
    queue.close();
  }
  go.store(1);
  s.arbiter.wait();
  CHECK(started.load() == held);
}

TEST_CASE("a team runs in blocks too large for the registers that it would like", "[guest]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::atomic<u32> done{s.arbiter, 0};
  launch_team(gpu, heavy_job{10, done.ref(gpu)},
              {.threads_per_block = 1024, .blocks_per_multiprocessor = 1});
  s.arbiter.wait();
  CHECK(done.load() == gpu.multiprocessors() * 1024);
}

TEST_CASE("such a team also runs tasks that take a whole block each", "[guest]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::atomic<u32> done{s.arbiter, 0};
  const usher::work_queue<int> queue{s.arbiter};
  queue.push(std::vector<int>(300, 10));
  queue.close();
  launch_team(gpu, heavy_block_job{queue.ref(gpu), done.ref(gpu)}, {.threads_per_block = 1024});
  s.arbiter.wait();
  CHECK(done.load() == 300 * 1024);
}

}  // namespace
}  // namespace gpu_test
