// Default streams, captures and refused launches.
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "driver/checked_machine.hpp"

namespace driver_test {
namespace {

thread_local int last_runtime_error = 0;

}  // namespace

// What usher finds in a program that is linked with the CUDA runtime.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" int cudaPeekAtLastError() { return last_runtime_error; }
extern "C" int cudaGetLastError() { return std::exchange(last_runtime_error, 0); }
// NOLINTEND(readability-identifier-naming)

namespace {

TEST_CASE("a participant's stream follows its card's default streams, and nothing else") {
  const checked_machine machine{2};
  usher::arbiter arbiter;
  const std::vector parts = arbiter.split_gpu(1, GENERATE(1U, 2U));
  set_device(0);
  const work other_card{nullptr};
  set_device(1);
  const auto blocking = make_stream(CU_STREAM_DEFAULT);
  const work legacy{nullptr};
  const work per_thread{CU_STREAM_PER_THREAD};
  const work unrelated{blocking.get()};
  set_device(0);
  for (const usher::participant& part : parts) {
    CHECK(legacy.precedes(part.stream()));
    CHECK(per_thread.precedes(part.stream()));
    CHECK_FALSE(unrelated.precedes(part.stream()));
    CHECK_FALSE(other_card.precedes(part.stream()));
  }

  // A kernel that waits holds up neither a later copy nor the other partition.
  const work waiting{parts.front().stream()};
  set_device(1);
  CHECK_FALSE(waiting.precedes(nullptr));
  CHECK(waiting.precedes(parts.back().stream()) == (parts.size() == 1));
}

TEST_CASE("a partition's stream follows the partition's own default stream") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const std::vector parts = arbiter.split_gpu(0, 2);
  std::optional<work> copy;
  {
    const usher::context_scope scope = parts[0].make_current();
    copy.emplace(nullptr);
  }
  CHECK(copy->precedes(parts[0].stream()));
  CHECK_FALSE(copy->precedes(parts[1].stream()));
}

TEST_CASE("a participant in the default stream runs beside the card's others") {
  const checked_machine machine{1};
  set_device(0);
  usher::arbiter arbiter;
  const usher::participant first = arbiter.attach_stream(nullptr);
  const usher::participant second = arbiter.attach_gpu(0);
  const work copy{nullptr};
  const work waiting{first.stream()};
  first.watch(first.stream());
  CHECK(copy.precedes(second.stream()));
  CHECK_FALSE(waiting.precedes(second.stream()));
}

TEST_CASE("launches ignore the default stream only while a kernel that is watched there runs") {
  const checked_machine machine{1};
  set_device(0);
  usher::arbiter arbiter;
  const usher::participant first = arbiter.attach_gpu(0);
  const usher::participant second = arbiter.attach_gpu(0);
  const work waiting{nullptr};
  first.watch(nullptr);
  CHECK_FALSE(waiting.precedes(second.stream()));

  finish_unseen(waiting);
  const work copy{nullptr};
  CHECK(copy.precedes(second.stream()));
}

TEST_CASE("stream 0 is the caller's own, with per-thread default streams") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.split_gpu(0, GENERATE(1U, 2U)).front();
  set_device(0);
  std::future<void> other;
  const work mine{CU_STREAM_PER_THREAD};
  const auto watch_and_wait = [&] {
    gpu.watch<usher::detail::host_compiler, usher::detail::per_thread_default_stream>(nullptr);
    gpu.wait();
  };
  CHECK(returns(other, watch_and_wait));
  gpu.watch<usher::detail::host_compiler, usher::detail::per_thread_default_stream>(nullptr);
  CHECK(wait_covers(gpu, mine));
}

TEST_CASE("a partition watches the default stream that the caller launched in") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant part = arbiter.split_gpu(0, 2).front();
  set_device(0);
  const work in_whole_card{nullptr};
  part.watch(nullptr);
  CHECK(wait_covers(part, in_whole_card));

  std::optional<work> in_partition;
  {
    const usher::context_scope scope = part.make_current();
    in_partition.emplace(nullptr);
  }
  part.watch(nullptr);
  CHECK(wait_covers(part, *in_partition));
}

TEST_CASE("another card's stream is refused") {
  const checked_machine machine{2};
  usher::arbiter arbiter;
  const std::vector all = attach_cards(arbiter);
  const usher::error cause = error_from([&] { all[0].watch(all[1].stream()); });
  CHECK(cause.code() == errc::invalid_argument);
  CHECK(says(cause, "belongs to GPU 1"));
  arbiter.wait();
}

TEST_CASE("an arbiter's whole life spoils no capture") {
  const checked_machine machine{2};
  set_device(0);
  const auto blocking = make_stream(CU_STREAM_DEFAULT);
  CUstream_st* const captured = GENERATE(true, false) ? blocking.get() : CU_STREAM_PER_THREAD;
  stand_in::set_capturing(captured, true);
  {
    usher::arbiter arbiter;
    std::vector all = arbiter.split_gpu(0, 2);
    all.push_back(arbiter.attach_gpu(0));
    all.push_back(arbiter.attach_gpu(1));
    for (const usher::participant& gpu : all) {
      const work kernel{gpu.stream()};
      gpu.watch(gpu.stream());
      CHECK(wait_covers(gpu, kernel));
    }
    CUstream_st* const own = all[0].stream();
    stand_in::set_capturing(own, true);
    all[0].watch(all[0].stream());
    stand_in::set_capturing(own, false);
  }
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  cuThreadExchangeStreamCaptureMode(&mode);
  CHECK(mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
}

TEST_CASE("work that nobody waits for is seldom queried") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.attach_gpu(0);
  const work running{gpu.stream()};
  const auto start = std::chrono::steady_clock::now();
  gpu.watch(gpu.stream());
  constexpr std::size_t queries = 20;
  while (stand_in::queries_of_events() < queries) std::this_thread::yield();
  CHECK(std::chrono::steady_clock::now() - start >= queries * 200us);
  CHECK(wait_covers(gpu, running));
}

// On Windows, only a file that nvcc compiles can ask the runtime.
#if !defined(_WIN32)
TEST_CASE("a launch that was refused on one card fails that participant") {
  const checked_machine machine{3};
  usher::arbiter arbiter;
  const std::vector all = attach_cards(arbiter);
  constexpr int no_kernel_image = 209;
  for (const usher::participant& gpu : all) {
    if (gpu.device() == 1) last_runtime_error = no_kernel_image;
    gpu.watch(gpu.stream());
  }
  const usher::error cause = error_from([&] { arbiter.wait(); });
  CHECK(cause.code() == errc::cuda_error);
  CHECK(cause.participant() == "gpu1");
  CHECK(says(cause, "no code that this GPU"));
  CHECK_NOTHROW(all[2].wait());

  last_runtime_error = no_kernel_image;
  all[1].watch(all[1].stream());
  CHECK(error_from([&] { arbiter.wait(); }).code() == errc::cuda_error);
}
#endif

TEST_CASE("an error that no launch gave is left for the program") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.attach_gpu(0);
  constexpr int no_memory = 2;
  constexpr int peer_access_enabled = 704;
  const int handled = GENERATE(+no_memory, +peer_access_enabled);
  last_runtime_error = handled;
  gpu.watch(gpu.stream());
  CHECK_NOTHROW(arbiter.wait());
  CHECK(cudaGetLastError() == handled);
}

}  // namespace
}  // namespace driver_test
