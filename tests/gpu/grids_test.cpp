// Exact results for every shape of launch: crowded, oversized, divergent, repeated and serialized.
#include <array>
#include <atomic>

#include "gpu/workloads.hpp"
#include "stragglers.hpp"
#include "support/forced_crowd.hpp"

namespace gpu_test {
namespace {

using namespace std::chrono_literals;

grid ten_times_resident() {
  return {10 * attribute(cudaDevAttrMultiProcessorCount) *
          attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / 256};
}

struct totals {
  std::array<u64, plan::counters> counters{};
  std::vector<u64> posted = std::vector<u64>(plan::locks);
  std::vector<u64> sections = std::vector<u64>(plan::locks);
  std::int32_t balance = 0;
};

totals run_serially(u64 threads) {
  totals sums;
  for (u64 index = 0; index < threads; ++index) {
    const plan one{index};
    if (one.claims() == 0) continue;
    for (u32 n = 0; n < one.claims(); ++n) sums.counters.at(one.counter(n)) += one.length(n);
    if (one.branch() == 0) sums.balance += one.change();
    if (one.branch() == 1) sums.posted.at(one.lock()) += one.length(0);
    if (one.branch() == 2) {
      ++sums.sections.at(one.lock());
      sums.balance -= one.change();
    }
  }
  return sums;
}

/// How far a counter's ranges reach from zero without a gap or an overlap.
u64 tiled_length(const usher::buffer<claim>& claims, u32 counter) {
  std::vector<claim> own;
  std::ranges::copy_if(claims, std::back_inserter(own),
                       [=](const claim& c) { return c.length != 0 && c.counter == counter; });
  std::ranges::sort(own, {}, &claim::first);
  u64 end = 0;
  for (const claim& next : own) {
    if (next.first != end) break;
    end += next.length;
  }
  return end;
}

void check_divergent_calls(usher::arbiter& arbiter, const usher::participant& p, const void* kernel,
                           const grid& shape) {
  const std::array counters{usher::atomic<u64>{arbiter}, usher::atomic<u64>{arbiter},
                            usher::atomic<u64>{arbiter}};
  const usher::atomic_array<u64> elements{arbiter, plan::counters - plan::atomics};
  const usher::buffer<claim> claims{arbiter, shape.threads() * plan::most_claims};
  const usher::atomic<std::int32_t> balance{arbiter};
  const usher::atomic_array<u64> posted{arbiter, plan::locks};
  const usher::mutex_array locks{arbiter, plan::locks};
  const usher::buffer<u64> sections{arbiter, plan::locks};
  const usher::work_range range{arbiter, 50'001};
  const usher::buffer<u32> visits{arbiter, range.size()};
  start_anywhere(p, kernel, shape,
                 divergent_job{counters[0].ref(p), counters[1].ref(p), counters[2].ref(p),
                               elements.ref(p), claims.ref(p), balance.ref(p), posted.ref(p),
                               locks.ref(p), sections.ref(p), range.ref(p), visits.ref(p)});
  arbiter.wait();

  const totals expected = run_serially(shape.threads());
  for (u32 c = 0; c < plan::counters; ++c) {
    CAPTURE(c);
    const u64 value =
        c < plan::atomics ? counters.at(c).load() : elements[c - plan::atomics].load();
    CHECK(value == expected.counters.at(c));
    CHECK(tiled_length(claims, c) == expected.counters.at(c));
  }
  CHECK(balance.load() == expected.balance);
  CHECK(posted.to_vector() == expected.posted);
  CHECK(std::vector<u64>(sections.begin(), sections.end()) == expected.sections);
  CHECK(count_equal(visits, 1) == range.size());
}

/// Seeds and closes before it launches, so that it ends even if only one kernel runs at a time.
void check_serializable_run(usher::arbiter& arbiter, const std::vector<usher::participant>& all) {
  const tally counts{arbiter, {4, 128}, all.size(), 8};
  forest trees{arbiter};
  trees.plant(12);
  trees.queue.close();
  for (const usher::participant& p : all) counts.start_on(p);
  for (const usher::participant& p : all) trees.start_on(p, {4, 128});
  arbiter.wait();
  counts.check();
  trees.check();
}

TEST_CASE("all lanes of many warps take one lock", "[grids]") {
  fixture s;
  const tally counts{s.arbiter, {64}, 1, 1};
  counts.start_on(s.arbiter.attach_gpu(0));
  s.arbiter.wait();
  counts.check();
}

TEST_CASE("counters and locks finish in a grid ten times what is resident", "[grids]") {
  fixture s{{.pinned_bytes = std::size_t{64} << 20}};
  const tally counts{s.arbiter, ten_times_resident(), 1, 128};
  counts.start_on(s.arbiter.attach_gpu(0));
  s.arbiter.wait();
  counts.check();
}

TEST_CASE("a queue finishes in a grid ten times what is resident", "[grids]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  forest trees{s.arbiter};
  trees.plant(22);
  trees.queue.close();
  trees.start_on(gpu, ten_times_resident());
  s.arbiter.wait();
  trees.check();
  CHECK(trees.started.load() == ten_times_resident().threads());
}

TEST_CASE("a team that is not resident is told so", "[grids]") {
  fixture s{{.team_limit = 200ms}};
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  grid shape = ten_times_resident();
  SECTION("it has more threads than the GPU holds") {}
  SECTION("its shared memory keeps some blocks out, which only time reveals") {
    shape = {0, 32, 40 << 10};
    int fit = 0;
    check_cuda(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&fit, meet_kernel(), 32, shape.shared_bytes));
    shape.blocks = 2 * static_cast<unsigned>(fit) * gpu.multiprocessors();
  }
  const meeting teams{s.arbiter, 1};
  start(gpu, meet_kernel(), shape, teams.on(gpu));
  const std::optional<usher::error> cause = failure_of(s.arbiter);
  REQUIRE(cause.has_value());
  INFO(cause->what());
  CHECK(cause->code() == usher::errc::not_resident);
  CHECK(cause->object() == "meeting");
  CHECK(cause->participant() == gpu.name());
  CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

TEST_CASE("a team is as large as fits at each launch, whatever came before", "[grids]") {
  fixture s;
  const usher::participant gpu = attach_every_card(s.arbiter).front();
  const meeting teams{s.arbiter, 1};
  const auto size_with = [&](cudaFuncCache preference) {
    check_cuda(cudaDeviceSetCacheConfig(preference));
    teams.came.store(0);
    launch_team(gpu, teams.on(gpu), {32});
    s.arbiter.wait();
    return teams.came.load();
  };
  // Each block has some shared memory, of which the second leaves little.
  const u64 usual = size_with(cudaFuncCachePreferNone);
  CHECK(size_with(cudaFuncCachePreferL1) < usual);
  CHECK(size_with(cudaFuncCachePreferNone) == usual);
  CHECK(teams.wrong.load() == 0);
}

TEST_CASE("a wait on one thread covers the launches of others", "[grids]") {
  fixture s;
  const usher::participant gpu = attach_every_card(s.arbiter).front();
  const meeting teams{s.arbiter, 1};
  std::atomic<u64> launched = 0;
  std::future<void> launching = std::async(std::launch::async, [&] {
    for (; launched != 2000; ++launched) launch_team(gpu, teams.on(gpu), {32, 1});
  });
  for (bool is_last = false; !is_last;) {
    is_last = launching.wait_for(0s) == std::future_status::ready;
    const u64 before = launched;
    gpu.wait();
    REQUIRE(teams.came.load() >= before * 32 * gpu.multiprocessors());
  }
  launching.get();
}

TEST_CASE("calls from divergent branches and partial warps are exact", "[divergent]") {
  const divergent_kernels kernels = GENERATE(optimized_kernels(), debug_kernels());
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  for (const grid& shape : {grid{40, 256}, grid{100, 77}, grid{50, {5, 3, 7}}, grid{200, 1}}) {
    CAPTURE(kernels.build, shape.blocks, shape.block.x);
    check_divergent_calls(s.arbiter, gpu, kernels.divergent, shape);
    forest trees{s.arbiter};
    trees.plant(15);
    trees.queue.close();
    trees.start_on(gpu, shape, kernels.tree);
    s.arbiter.wait();
    trees.check();
  }
}

TEST_CASE("a crowd with partial warps draws each of an array's tickets once", "[serialized]") {
  const divergent_kernels kernels = GENERATE(optimized_kernels(), debug_kernels());
  CAPTURE(kernels.build);
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const grid shape{1024, 77};
  const tally counts{s.arbiter, shape, 1, 1024};
  const test::forced_crowd crowd{s.arbiter, gpu};
  start_anywhere(gpu, kernels.tally, shape, counts.on(gpu));
  s.arbiter.wait();
  counts.check();
  CHECK(crowd.took_strips());
}

TEST_CASE("groups of lanes that meet after a sleep keep their members", "[divergent]") {
  fixture s;
  const usher::atomic<std::uint64_t> steps{s.arbiter};
  const usher::atomic<std::uint64_t> peak{s.arbiter};
  constexpr std::size_t threads = 20'000;
  launch_stragglers(s.arbiter.attach_gpu(0), threads, steps, peak);
  s.arbiter.wait();
  CHECK(steps.load() == threads * straggler_steps);
  CHECK(peak.load() == threads - 1);
}

TEST_CASE("a thousand launches accept no old response", "[replay]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const tally counts{s.arbiter, {3, 96}, 1000, 48};
  for (int i = 0; i < 1000; ++i) counts.start_on(gpu);
  s.arbiter.wait();
  counts.check();
}

TEST_CASE("a thousand replays of a graph accept no old response", "[replay]") {
  fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const tally counts{s.arbiter, {3, 96}, 1000, 48};
  const usher::context_scope scope = gpu.make_current();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t replay = nullptr;
  check_cuda(cudaStreamBeginCapture(gpu.stream(), cudaStreamCaptureModeGlobal));
  counts.start_on(gpu);
  check_cuda(cudaStreamEndCapture(gpu.stream(), &graph));
  check_cuda(cudaGraphInstantiate(&replay, graph, 0));
  for (int i = 0; i < 1000; ++i) check_cuda(cudaGraphLaunch(replay, gpu.stream()));
  gpu.watch(gpu.stream());
  s.arbiter.wait();
  counts.check();
  check_cuda(cudaGraphExecDestroy(replay));
  check_cuda(cudaGraphDestroy(graph));
}

TEST_CASE("a GPU and CPU threads finish when kernels take turns", "[serialized]") {
  fixture s;
  check_serializable_run(s.arbiter, {s.arbiter.attach_gpu(0), s.arbiter.attach_cpu(2)});
}

TEST_CASE("cards or partitions finish when kernels take turns", "[serialized]") {
  fixture s;
  check_serializable_run(s.arbiter, attach_every_card(s.arbiter));
}

}  // namespace
}  // namespace gpu_test
