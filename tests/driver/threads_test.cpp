// One thread launches, allocates or watches, while another frees memory, detaches or leaves.
#include <optional>
#include <set>

#include "backends/backend.hpp"
#include "driver/checked_machine.hpp"
#include "support/os_threads.hpp"

namespace driver_test {
namespace {

using usher::detail::access;

/// Starts `rival` on a thread of its own, just before the next call of a driver function.
class interruption {
 public:
  interruption(const std::string& function, const std::function<void()>& rival) {
    stand_in::before_next(function, [this, rival] {
      call_ = std::async(std::launch::async, rival);
      was_held_ = call_.wait_for(50ms) == std::future_status::timeout;
    });
  }

  /// Whether the rival had to wait for the call. It must return afterwards.
  [[nodiscard]] bool was_held_back() {
    REQUIRE(call_.valid());
    call_.get();
    return was_held_;
  }

 private:
  std::future<void> call_;
  bool was_held_ = false;
};

/// Holds up the next call of a driver function until `rival`, on a thread of its own, has returned.
class overtaking {
 public:
  overtaking(const std::string& function, const std::function<void()>& rival) {
    stand_in::before_next(function, [this, rival] { has_returned_ = returns(call_, rival); });
  }

  /// False if the rival had to wait for that call, or the call never came.
  [[nodiscard]] bool has_returned() const { return has_returned_; }

 private:
  std::future<void> call_;
  bool has_returned_ = false;
};

/// A launch up to its kernel, which the stand-in could not run.
void begin_launch(const usher::participant& who) {
  static_cast<void>(access::begin_launch(who).admit());
}

TEST_CASE("no launch starts on a card while its memory is freed") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const std::vector parts = arbiter.split_gpu(0, 2);
  std::optional<usher::local_buffer<int>> scratch{std::in_place, arbiter, 4};
  static_cast<void>(scratch->ref(parts[0]));
  interruption launch{"cuMemFree", [&] { begin_launch(parts[1]); }};
  SECTION("a local buffer's") { scratch.reset(); }
  SECTION("a participant's") { arbiter.detach(parts[0]); }
  CHECK(launch.was_held_back());
}

TEST_CASE("no launch starts while a tally with bytes is read or cleared") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const std::vector parts = arbiter.split_gpu(0, 8);
  const usher::tally<int> counts{arbiter, 1 << 21};  // 8 MiB, and a partition's cache is 6
  static_cast<void>(counts.ref(parts[0]));
  const bool reads = GENERATE(true, false);
  interruption launch{reads ? "cuMemcpyDtoHAsync" : "cuMemcpyHtoDAsync",
                      [&] { begin_launch(parts[0]); }};
  if (reads) {
    CHECK(counts.to_vector().back() == 0);
  } else {
    counts.clear();
  }
  CHECK(launch.was_held_back());
}

TEST_CASE("reads of a tally pin nothing new, even with more at once than there are buffers") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.attach_gpu(0);
  const usher::tally<float> doses{arbiter, 1 << 19};
  static_cast<void>(doses.ref(gpu));
  const std::size_t before = stand_in::live_resources();
  usher::detail::read_buffers& buffers = usher::detail::access::backend_of(gpu)->owner().reads;
  std::set<std::shared_ptr<char>> borrowed;
  for (unsigned held = 1; held <= usher::detail::read_buffers::count + 1; ++held) {
    borrowed.insert(buffers.borrow(1));
    REQUIRE(borrowed.size() == held);
    CHECK(doses.to_vector().back() == 0);
  }
  CHECK(stand_in::live_resources() == before);
  borrowed.clear();
  CHECK(buffers.borrow(1).get() == buffers.memory().data());
}

TEST_CASE("two threads that free on one card both get their memory back") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const std::vector parts = arbiter.split_gpu(0, 2);
  const std::size_t before = stand_in::allocations_on(0);
  std::optional<usher::local_buffer<int>> first{std::in_place, arbiter, 4};
  std::optional<usher::local_buffer<int>> second{std::in_place, arbiter, 4};
  static_cast<void>(first->ref(parts[1]));
  static_cast<void>(second->ref(parts[0]));
  interruption rival{"cuMemFree", [&] { second.reset(); }};
  first.reset();
  CHECK(rival.was_held_back());
  CHECK(stand_in::allocations_on(0) == before);
}

TEST_CASE("a buffer with nothing on a card is destroyed while a free there waits") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.attach_gpu(0);
  std::optional<usher::local_buffer<int>> used{std::in_place, arbiter, 4};
  std::optional<usher::local_buffer<int>> unused{std::in_place, arbiter, 4};
  static_cast<void>(used->ref(gpu));
  overtaking destroying{"cuMemFree", [&] { unused.reset(); }};
  used.reset();
  CHECK(destroying.has_returned());
}

TEST_CASE("a buffer is destroyed while an allocation on a busy card is blocked") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.attach_gpu(0);
  const usher::local_buffer<int> fresh{arbiter, 4};
  std::optional<usher::local_buffer<int>> old{std::in_place, arbiter, 4};
  const work kernel{gpu.stream()};
  gpu.watch(gpu.stream());
  overtaking destroying{"cuMemAlloc", [&] { old.reset(); }};
  static_cast<void>(fresh.ref(gpu));
  CHECK(destroying.has_returned());
}

TEST_CASE("a buffer is freed as soon as the program knows that its card is idle") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.attach_gpu(0);
  const std::size_t before = stand_in::allocations_on(0);
  std::optional<usher::local_buffer<int>> scratch{std::in_place, arbiter, 4};
  static_cast<void>(scratch->ref(gpu));
  const work kernel{gpu.stream()};
  gpu.watch(gpu.stream());
  finish_unseen(kernel);
  scratch.reset();
  CHECK(stand_in::allocations_on(0) == before);
}

TEST_CASE("a buffer is destroyed while the query of a running kernel is blocked") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.attach_gpu(0);
  std::optional<usher::local_buffer<int>> scratch{std::in_place, arbiter, 4};
  static_cast<void>(scratch->ref(gpu));
  const work kernel{gpu.stream()};
  const overtaking destroying{"cuEventQuery", [&] { scratch.reset(); }};
  gpu.watch(gpu.stream());
  CHECK(comes_true([] { return stand_in::queries_of_events() != 0; }));
  kernel.finish();
  gpu.wait();
  CHECK(destroying.has_returned());
}

TEST_CASE("a process that leaves fails only a participant whose work is still running") {
  const checked_machine machine{1};
  const std::string name = "leaving-" + std::to_string(usher::detail::os::thread_id());
  usher::arbiter host = usher::arbiter::create(name);
  const usher::work_range range{host, 4, "range"};
  std::optional<work> kernel;
  std::optional<usher::arbiter> guest = usher::arbiter::join(name);
  const usher::participant gpu = guest->attach_gpu(0);
  const usher::work_range same_range{*guest, 4, "range"};
  static_cast<void>(same_range.ref(gpu));
  range.resume_from(1);
  kernel.emplace(gpu.stream());
  gpu.watch(gpu.stream());
  const auto outcome = [&] { return error_from([&] { static_cast<void>(range.progress()); }); };
  SECTION("it has ended") {
    finish_unseen(*kernel);
    guest.reset();
    CHECK(outcome().code() == errc::ok);
  }
  SECTION("it has not") {
    std::future<void> leaving = std::async(std::launch::async, [&] { guest.reset(); });
    CHECK(comes_true([&] { return outcome().code() == errc::peer_failed; }));
    kernel->finish();
    leaving.get();
  }
}

TEST_CASE("a buffer is freed while a launch waits for another participant's context") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const std::vector parts = arbiter.split_gpu(0, 2);
  set_device(0);
  const usher::participant whole = arbiter.attach_stream(nullptr);
  std::optional<usher::local_buffer<int>> scratch{std::in_place, arbiter, 4};
  static_cast<void>(scratch->ref(parts[0]));
  overtaking destroying{"cuStreamIsCapturing", [&] { scratch.reset(); }};
  begin_launch(whole);
  CHECK(destroying.has_returned());
}

TEST_CASE("a participant keeps its context while another's launch loads kernels into it") {
  const checked_machine machine{2};
  usher::arbiter arbiter;
  const usher::participant launcher = arbiter.attach_gpu(0);
  const usher::participant other = arbiter.attach_gpu(1);
  const usher::detail::kernel_registration late{[] {
    CUdevice device = 0;
    cuCtxGetDevice(&device);
    if (device == 1) cuStreamSynchronize(nullptr);
  }};
  interruption rival{"cuStreamSynchronize", [&] { arbiter.detach(other); }};
  const auto nothing = [](std::size_t /*index*/) {};
  launcher.launch<decltype(nothing), usher::detail::cuda_compiler>(0, nothing);
  CHECK(rival.was_held_back());
}

TEST_CASE("a participant is not detached while another thread uses its context or its memory") {
  const checked_machine machine{1};
  usher::arbiter arbiter;
  const usher::participant gpu = arbiter.attach_gpu(0);
  const auto detach = [&] { arbiter.detach(gpu); };
  SECTION("for a launch") {
    interruption rival{"cuCtxPushCurrent", detach};
    begin_launch(gpu);
    CHECK(rival.was_held_back());
  }
  SECTION("for a new array") {
    const usher::local_buffer<int> scratch{arbiter, 4};
    interruption rival{"cuMemcpyHtoDAsync", detach};
    static_cast<void>(scratch.ref(gpu));
    CHECK(rival.was_held_back());
  }
  SECTION("to put it behind the default stream") {
    set_device(0);
    const usher::participant whole = arbiter.attach_stream(nullptr);
    interruption rival{"cuStreamIsCapturing", detach};
    static_cast<void>(whole.stream());
    CHECK(rival.was_held_back());
  }
}

TEST_CASE("a shared tally is destroyed while a launch is blocked behind a kernel") {
  const checked_machine machine{1};
  usher::arbiter arbiter =
      usher::arbiter::create("blocked-" + std::to_string(usher::detail::os::thread_id()));
  const std::vector parts = arbiter.split_gpu(0, 2);
  std::optional<usher::tally<int>> sum{std::in_place, arbiter, 1, usher::reduction::sum, "sum"};
  static_cast<void>(sum->ref(parts[0]));
  const work kernel{parts[1].stream()};
  parts[1].watch(parts[1].stream());
  std::future<void> destroying;
  SECTION("as it loads its own, on an idle partition") {
    const auto blocked = access::begin_launch(parts[0]);
    CHECK(returns(destroying, [&] { sum.reset(); }));
  }
  SECTION("in its stream") {
    static_cast<void>(sum->ref(parts[1]));
    auto blocked = access::begin_launch(parts[1]);
    static_cast<void>(blocked.admit());
    CHECK(returns(destroying, [&] { sum.reset(); }));
  }
}

}  // namespace
}  // namespace driver_test
