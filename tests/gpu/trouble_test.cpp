// Blocked driver calls, refs in the wrong place, and a kernel that traps.
#include <functional>
#include <thread>

#include "gpu/workloads.hpp"

namespace gpu_test {
namespace {

using namespace std::chrono_literals;

enum class blocker : std::uint8_t { lazy_load, free, second_arbiter };
enum class release : std::uint8_t { push_and_close, close, abort };

/// Prepares a call that waits inside the driver until the running kernels have ended.
std::function<void()> prepare(blocker kind) {
  if (kind == blocker::lazy_load) {
    return [kernel = unloaded_kernel(), stream = make_stream()] {
      check_cuda(cudaLaunchKernel(kernel, dim3{1}, dim3{1}, nullptr, 0, stream.get()));
      check_cuda(cudaStreamSynchronize(stream.get()));
    };
  }
  if (kind == blocker::free) {
    void* memory = nullptr;
    check_cuda(cudaMalloc(&memory, std::size_t{8} << 20));
    return [memory] { check_cuda(cudaFree(memory)); };
  }
  auto second = std::make_shared<std::optional<usher::arbiter>>(std::in_place);
  second->value().attach_gpu(0);
  return [second] { second->reset(); };
}

TEST_CASE("waiting workers are released while another thread is blocked in CUDA", "[blocked]") {
  const blocker kind = GENERATE(blocker::lazy_load, blocker::free, blocker::second_arbiter);
  const release how = GENERATE(release::push_and_close, release::close, release::abort);
  CAPTURE(kind, how);
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const std::function<void()> call = prepare(kind);
  forest trees{s.arbiter};
  const grid shape{gpu.multiprocessors(), 64};
  trees.start_on(gpu, shape);
  trees.started.wait(0);

  std::future<void> blocked = std::async(std::launch::async, std::cref(call));
  std::this_thread::sleep_for(100ms);
  {
    // Objects come, work and go without the driver.
    const usher::atomic<u64> fresh{s.arbiter, 7};
    static_cast<void>(fresh.ref(gpu));
    CHECK(fresh.fetch_add(1) == 7);
  }
  if (how == release::abort) {
    s.arbiter.abort("enough");
    const std::optional<usher::error> cause = failure_of(s.arbiter);
    REQUIRE(cause.has_value());
    CHECK(cause->code() == usher::errc::aborted);
  } else {
    if (how == release::push_and_close) trees.plant(16);
    trees.queue.close();
    s.arbiter.wait();
    trees.check();
  }
  REQUIRE(blocked.wait_for(30s) == std::future_status::ready);
  blocked.get();
  CHECK(cudaStreamSynchronize(gpu.stream()) == cudaSuccess);
}

TEST_CASE("a CPU participant's ref in the user's own kernel is an error", "[misuse]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::participant cpu = s.arbiter.attach_cpu();
  const usher::atomic<u64> next{s.arbiter, 0, "next"};
  const usher::buffer<u32> drawn{s.arbiter, 512};
  start(gpu, ticket_kernel(), {2}, ticket_job{next.ref(cpu), drawn.ref(gpu)});
  const std::optional<usher::error> cause = failure_of(s.arbiter);
  REQUIRE(cause.has_value());
  INFO(cause->what());
  CHECK(cause->code() == usher::errc::wrong_participant);
  CHECK(cause->object() == "next");
  CHECK(next.load() == 0);
  CHECK(count_equal(drawn, 0) == drawn.size());
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

TEST_CASE("a CPU participant's ref to a range stops every lane of a warp", "[misuse]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::participant cpu = s.arbiter.attach_cpu();
  const usher::work_range range{s.arbiter, 512, "range"};
  const usher::buffer<u32> visited{s.arbiter, range.size()};
  start(gpu, range_kernel(), {2}, range_job{range.ref(cpu), visited.ref(gpu)});
  const std::optional<usher::error> cause = failure_of(s.arbiter);
  REQUIRE(cause.has_value());
  CHECK(cause->code() == usher::errc::wrong_participant);
  CHECK(count_equal(visited, 0) == visited.size());
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

TEST_CASE("the host's ref in the user's own kernel is an error, and no fault", "[misuse]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::mutex lock{s.arbiter};
  const usher::buffer<u32> count{s.arbiter, 1};
  start(gpu, mixed_lock_kernel(), {1}, mixed_lock_job{lock.host_ref(), count.ref(gpu)});
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
  CHECK(lock.try_lock().code() == usher::errc::wrong_participant);
  CHECK(count[0] == 0);
}

TEST_CASE("work that is watched on a failed participant is reported again", "[misuse]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::atomic<u64> next{s.arbiter, 0, "next"};
  const usher::buffer<u32> too_short{s.arbiter, 1, "drawn"};
  for (int launch = 0; launch < 2; ++launch) {
    start(gpu, ticket_kernel(), {2}, ticket_job{next.ref(gpu), too_short.ref(gpu)});
    const std::optional<usher::error> cause = failure_of(s.arbiter);
    REQUIRE(cause.has_value());
    CHECK(cause->code() == usher::errc::out_of_range);
  }
}

// Hidden from a plain run: a trap ends CUDA for the whole process.
TEST_CASE("a kernel that traps holding a lock is reported to its waiters", "[.trap]") {
  using clock = std::chrono::steady_clock;
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::participant cpu = s.arbiter.attach_cpu();
  const usher::mutex lock{s.arbiter, "lock"};
  const usher::atomic<u32> holding{s.arbiter};
  const usher::atomic<u32> go{s.arbiter};
  const usher::buffer<usher::errc> told{s.arbiter, 1};
  start(gpu, trap_kernel(), {1, 1}, trap_job{lock.ref(gpu), holding.ref(gpu), go.ref(gpu)});
  holding.wait(0);
  cpu.launch(1, [mine = lock.ref(cpu), answer = told.ref(cpu)](std::size_t /*index*/) {
    answer[0] = mine.try_lock_for(10s).code();
  });
  std::this_thread::sleep_for(50ms);

  const clock::time_point trapped = clock::now();
  go.store(1);
  const std::optional<usher::error> cause = failure_of(s.arbiter);
  CHECK(std::chrono::duration<double>{clock::now() - trapped}.count() < 2.0);
  REQUIRE(cause.has_value());
  INFO(cause->what());
  CHECK(cause->code() == usher::errc::kernel_fault);
  CHECK(cause->participant() == gpu.name());
  CHECK(told[0] == usher::errc::owner_died);
  CHECK(lock.try_lock().code() == usher::errc::owner_died);

  lock.recover();
  REQUIRE(lock.try_lock().code() == usher::errc::ok);
  lock.unlock();
}

}  // namespace
}  // namespace gpu_test
