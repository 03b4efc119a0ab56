// The sum of every participant's array, from inside their kernels.
#include <algorithm>

#include "bare.hpp"
#include "cases.hpp"

namespace bench {
namespace {

constexpr std::uint64_t reduced_floats = 1U << 24;
constexpr std::uint64_t width = 1U << 19;

struct sum_arrays {
  usher::exchange_ref<float> rows;
  usher::local_buffer_ref<float> values;

  __device__ void operator()(const usher::team& all) const {
    rows.reduce(all, values, usher::reduction::sum);
  }
};

}  // namespace

void all_reduce(suite& run) {
  usher::arbiter arbiter;
  const std::vector<usher::participant> parts = run.attach_every_card(arbiter, 4);
  const std::uint64_t parties = parts.size();
  const usher::exchange<float> rows{arbiter, parties,
                                    width * 4 / std::max<std::uint64_t>(parties, 4)};
  const usher::local_buffer<float> values{arbiter, reduced_floats};
  std::vector<float> mine(reduced_floats);
  for (std::uint64_t i = 0; i < reduced_floats; ++i) mine[i] = static_cast<float>(i % 1001);
  constexpr double bytes = sizeof(float) * reduced_floats;

  const auto with_usher = [&] {
    for (const usher::participant& p : parts) values.copy_from(p, mine);
    const double seconds = seconds_for([&] {
      for (const usher::participant& p : parts)
        p.launch_team(sum_arrays{rows.ref(p, p.index()), values.ref(p)});
      arbiter.wait();
    });
    for (const usher::participant& p : parts) {
      verify(std::ranges::equal(
                 values.to_vector(p), mine,
                 [&](float sum, float one) { return sum == one * static_cast<float>(parties); }),
             "the sums");
    }
    return bytes / seconds;
  };
  // Each party writes its array's size, and reads the others' parts of it twice.
  usher::arbiter other;
  const usher::participant whole = other.attach_gpu(0);
  const auto bare = [&] {
    return bytes / bare_transfer_time(whole, bytes * static_cast<double>(2 * (parties - 1)),
                                      bytes * static_cast<double>(parties));
  };
  run.compare("all_reduce", "B/s", with_usher, bare, run.on_one_card(at_least(0.6)));
}

}  // namespace bench
