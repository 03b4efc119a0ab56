// Launches on a participant whose stream and context the program has not had, and the moment when
// it first asks for them.
#include <array>
#include <list>
#include <optional>
#include <utility>

#include "backends/backend.hpp"
#include "driver/checked_machine.hpp"

namespace driver_test {
namespace {

/// What `launch` does, with work of the stand-in's for the kernel.
struct launched {
  explicit launched(const usher::participant& who) {
    usher::detail::launch_scope scope = usher::detail::access::begin_launch(who);
    stream = scope.admit();
    kernel.emplace(stream);
    usher::detail::access::backend_of(who)->watch(stream);
  }

  CUstream stream = nullptr;
  std::optional<work> kernel;
};

TEST_CASE("a plain launch follows the default streams, and is waited for without an event") {
  const checked_machine machine{2};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.split_gpu(1, GENERATE(1U, 2U)).front();
  set_device(1);
  const work legacy{nullptr};
  const work per_thread{CU_STREAM_PER_THREAD};
  set_device(0);
  const launched first{gpu};
  const launched second{gpu};
  CHECK(legacy.precedes(first.stream));
  CHECK(per_thread.precedes(first.stream));
  for (const work* earlier : {&legacy, &per_thread, &*first.kernel}) earlier->finish();
  CHECK(wait_covers(gpu, *second.kernel));
  CHECK(stand_in::queries_of_events() == 0);
}

TEST_CASE("the fault of a plain launch is found, whether or not its stream is asked for later") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.attach_gpu(0);
  const launched first{gpu};
  const launched second{gpu};
  if (GENERATE(false, true)) static_cast<void>(gpu.stream());
  stand_in::fault(0);
  const auto& its_backend = *usher::detail::access::backend_of(gpu);
  CHECK(comes_true([&] { return its_backend.has_failed() && its_backend.is_idle(); }));
  CHECK(error_from([&] { gpu.wait(); }).code() == errc::kernel_fault);
}

TEST_CASE("once the program has the stream, wait covers the earlier launches and nothing else") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.split_gpu(0, GENERATE(1U, 2U)).front();
  std::list<launched> earlier;
  for (int count = 0; count < 3; ++count) earlier.emplace_back(gpu);
  CUstream stream = gpu.stream();
  const work unwatched{stream};
  stand_in::set_capturing(stream, true);
  earlier.pop_back();
  earlier.pop_back();
  CHECK(wait_covers(gpu, *earlier.front().kernel));
  stand_in::set_capturing(stream, false);
}

TEST_CASE("work that is watched between plain launches ends before the later one does") {
  const checked_machine machine{1};
  set_device(0);
  usher::arbiter arbiter;
  const usher::participant first = arbiter.attach_gpu(0);
  const usher::participant second = arbiter.attach_gpu(0);
  const launched before{first};
  const work waiting{nullptr};
  first.watch(nullptr);
  const launched after{first};
  before.kernel->finish();
  waiting.finish();
  const work copy{nullptr};
  CHECK(copy.precedes(launched{second}.stream));
}

TEST_CASE("a launch follows the partition's default stream, however the program got its context") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant part = arbiter.split_gpu(0, 2).front();
  std::optional<work> copy;
  if (GENERATE(false, true)) {
    const usher::context_scope scope = part.make_current();
    copy.emplace(nullptr);
  } else {
    REQUIRE(cuCtxPushCurrent(part.context()) == CUDA_SUCCESS);
    copy.emplace(nullptr);
    CUcontext popped = nullptr;
    REQUIRE(cuCtxPopCurrent(&popped) == CUDA_SUCCESS);
  }
  const launched later{part};
  CHECK(copy->precedes(later.stream));
}

TEST_CASE("other work is not watched while a partition cannot change over to events") {
  const checked_machine machine{1};
  set_device(0);
  usher::arbiter arbiter;
  const usher::participant part = arbiter.split_gpu(0, 2).front();
  const launched earlier{part};
  const work mine{CU_STREAM_PER_THREAD};
  stand_in::before_next("cuCtxPushCurrent", [] { throw usher::error{errc::cuda_error, "busy"}; });
  CHECK(error_from([&] { part.watch(CU_STREAM_PER_THREAD); }).code() == errc::cuda_error);
  part.watch(CU_STREAM_PER_THREAD);
  earlier.kernel->finish();
  CHECK(wait_covers(part, mine));
}

TEST_CASE("what is known of a kernel is kept only for the same launch on the same participant") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const std::vector parts = arbiter.split_gpu(0, 2);
  const std::array<char, 2> kernels{};
  const auto was_known = [&](std::size_t part, std::size_t kernel, unsigned threads) {
    const auto scope = usher::detail::access::begin_launch(parts.at(part));
    return std::exchange(scope.recall(&kernels.at(kernel), threads).fit, 4) == 4;
  };
  CHECK_FALSE(was_known(0, 0, 256));
  CHECK_FALSE(was_known(1, 0, 256));
  CHECK(was_known(0, 0, 256));
  CHECK_FALSE(was_known(0, 0, 128));
  CHECK_FALSE(was_known(0, 1, 128));
  {
    const usher::detail::kernel_registration of_a_plugin{[] {}};
    CHECK_FALSE(was_known(0, 1, 128));
  }
  CHECK_FALSE(was_known(0, 1, 128));
  CHECK(was_known(0, 1, 128));
}

TEST_CASE("the stream may be asked for while another thread launches") {
  const checked_machine machine{1};
  for (int attempt = 0; attempt < 20; ++attempt) {
    usher::arbiter arbiter;
    const usher::participant gpu = arbiter.attach_gpu(0);
    std::list<launched> all;
    std::future<void> launching = std::async(std::launch::async, [&] {
      for (int count = 0; count < 50; ++count) all.emplace_back(gpu);
    });
    const auto& its_backend = *usher::detail::access::backend_of(gpu);
    while (its_backend.started() < static_cast<unsigned>(attempt)) std::this_thread::yield();
    static_cast<void>(gpu.stream());
    launching.get();
    while (all.size() > 1) all.pop_front();
    CHECK(wait_covers(gpu, *all.front().kernel));
  }
}

}  // namespace
}  // namespace driver_test
