#include "build/lambdas.hpp"

#include "gpu/fixture.hpp"
#include "support/checks.hpp"

namespace build_test {
namespace {

constexpr std::size_t count = 1000;
constexpr std::uint64_t both_sums = count * (count - 1);

TEST_CASE("a CPU participant runs portable lambdas, and refuses device ones", "[anywhere]") {
  usher::arbiter arbiter;
  const usher::participant cpu = arbiter.attach_cpu(2);
  const usher::atomic<std::uint64_t> sum{arbiter};
  CHECK(test::error_from([&] { launch_device_lambdas(cpu, count, sum.ref(cpu)); }).code() ==
        usher::errc::unsupported);

  launch_portable_lambdas(cpu, count, sum.ref(cpu));
  arbiter.wait();
  CHECK(sum.load() == both_sums);
}

TEST_CASE("a GPU runs portable and device lambdas", "[gpu]") {
  gpu_test::fixture s;
  const usher::participant gpu = s.arbiter.attach_gpu(0);
  const usher::atomic<std::uint64_t> sum{s.arbiter};
  const auto launch = GENERATE(&launch_portable_lambdas, &launch_device_lambdas);
  launch(gpu, count, sum.ref(gpu));
  s.arbiter.wait();
  CHECK(sum.load() == both_sums);
}

}  // namespace
}  // namespace build_test
