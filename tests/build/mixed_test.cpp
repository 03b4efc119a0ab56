// One program from two units of nvcc, without -rdc, and this one of the host's compiler.
#include <algorithm>

#include "build/mixed_unit.hpp"
#include "support/catch.hpp"

namespace build_test {
namespace {

TEST_CASE("refs have one layout under both compilers") {
  CHECK(first_nvcc_unit().layouts == this_unit().layouts);
}

TEST_CASE("each compiler keeps its own launch and attach_all") {
  CHECK((first_nvcc_unit().attach_all != this_unit().attach_all));
  CHECK((first_nvcc_unit().launch != this_unit().launch));
  CHECK((first_nvcc_unit().launch_team != this_unit().launch_team));
}

TEST_CASE("the units count together") {
  usher::arbiter arbiter;
  const std::vector from_nvcc = (arbiter.*first_nvcc_unit().attach_all)();
  const std::vector from_host = (arbiter.*this_unit().attach_all)();
  CHECK(from_nvcc.at(0).is_gpu() == (usher::gpu_count() != 0));
  CHECK(std::ranges::none_of(from_host, &usher::participant::is_gpu));

  const usher::atomic<std::uint64_t> total{arbiter};
  const usher::mutex lock{arbiter};
  std::uint64_t expected = 0;
  const auto run = [&](const unit& code, const std::vector<usher::participant>& all) {
    for (const usher::participant& p : all) {
      (p.*code.launch)(500, {total.ref(p), lock.ref(p)});
      (p.*code.launch_team)({total.ref(p), lock.ref(p)}, {});
      expected += 501;
    }
  };
  run(first_nvcc_unit(), from_nvcc);
  run(second_nvcc_unit(), from_nvcc);
  run(second_nvcc_unit(), from_host);
  run(this_unit(), from_host);
  arbiter.wait();
  CHECK(total.load() == expected);

  if (from_nvcc.at(0).is_gpu()) CHECK_THROWS_AS(run(this_unit(), from_nvcc), usher::error);
}

}  // namespace
}  // namespace build_test
