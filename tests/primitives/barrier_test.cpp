#include <bit>
#include <cmath>

#include "primitives/sync_kernels.hpp"
#include "support/checks.hpp"

namespace test {
namespace {

/// Who takes part: whole teams or some threads of each, and then the calling host thread.
struct company {
  company(const rig& rig, bool teams) : as_teams{teams} {
    for (const usher::participant& p : rig.participants) {
      threads += count(p);
      parties += as_teams ? 1 : count(p);
    }
  }

  /// Single threads outnumber a participant's slots. A team's last warp is not full.
  [[nodiscard]] u64 count(const usher::participant& p) const {
    return as_teams ? team_size(p, shape) : std::min<u64>(team_size(p, shape), 50);
  }

  /// Launches `make(participant, first thread)` on each, and calls the host's own.
  template <class Make, class Kernel>
  void run(rig& rig, Make make, const Kernel& on_host) const {
    u64 first = 1;
    for (const usher::participant& p : rig.participants) {
      launch_team(p, make(p, first), shape);
      first += count(p);
    }
    on_host(usher::detail::access::make<usher::team>(0U, 1U));
    rig.arbiter.wait();
  }

  static constexpr usher::team_shape shape{100, 3};
  bool as_teams;
  u64 threads = 1;
  u64 parties = 1;
};

TEST_CASE("nobody passes a barrier before all have arrived, phase after phase") {
  rig rig{{4, 2, 30}};
  for (const bool as_teams : {false, true}) {
    const company all{rig, as_teams};
    const usher::barrier meeting{rig.arbiter, all.parties};
    const usher::buffer<u64> stamps{rig.arbiter, 2 * all.threads};
    const usher::buffer<u64> misses{rig.arbiter, all.threads};
    const auto make = [&](const usher::participant& p, u64 first) {
      return meet_and_look{meeting.ref(p),
                           stamps.ref(p).data(),
                           misses.ref(p).data(),
                           all.threads,
                           first,
                           all.count(p),
                           as_teams};
    };
    const usher::barrier_ref mine = meeting.host_ref();
    all.run(rig, make, meet_and_look{mine, stamps.data(), misses.data(), all.threads, 0, 1, false});
    CAPTURE(as_teams);
    CHECK(count_other_than(misses, 0) == 0);
    CHECK(std::ranges::count(stamps, meet_and_look::phases) == std::ssize(misses));
  }
}

/// Floating-point values are of all magnitudes, so that another order would round otherwise.
template <class T>
T value_of(u64 thread) {
  const auto whole = static_cast<std::int64_t>(mix(thread));
  if (std::is_unsigned_v<T>) return static_cast<T>(mix(thread) >> 16);
  if (std::is_integral_v<T>) return static_cast<T>(whole >> 48);
  return static_cast<T>(
      std::ldexp(static_cast<double>(whole), -40 - static_cast<int>(thread % 20)));
}

template <class T>
void check_reductions(rig& rig, bool as_teams) {
  using kernel = meet_and_reduce<T>;
  const company all{rig, as_teams};
  const usher::barrier meeting{rig.arbiter, all.parties};
  const usher::buffer<T> values{rig.arbiter, all.threads};
  const usher::buffer<T> results{rig.arbiter, all.threads * kernel::phases};
  long double sum = 0;
  long double magnitude = 0;
  for (u64 i = 0; i < all.threads; ++i) {
    sum += values[i] = value_of<T>(i);
    magnitude += std::fabs(static_cast<long double>(values[i]));
  }
  const auto make = [&](const usher::participant& p, u64 first) {
    return kernel{meeting.ref(p), values.ref(p).data(), results.ref(p).data(),
                  first,          all.count(p),         as_teams};
  };
  const usher::barrier_ref mine = meeting.host_ref();
  all.run(rig, make, kernel{mine, values.data(), results.data(), 0, 1, false});

  CAPTURE(sizeof(T), std::is_integral_v<T>, as_teams);
  const long double rounding = 64 * std::numeric_limits<T>::epsilon();
  CHECK(std::fabs(results[0] - sum) <= magnitude * rounding);
  CHECK(results[1] == *std::ranges::min_element(values));
  CHECK(results[2] == *std::ranges::max_element(values));
  u64 different = 0;
  for (u64 i = 0; i < results.size(); ++i) different += results[i] == results[i % 3] ? 0U : 1U;
  CHECK(different == 0);
}

TEST_CASE("a reduction gives every thread the same bits, whatever the order of arrival") {
  rig rig;
  for (const bool as_teams : {false, true}) {
    check_reductions<std::int32_t>(rig, as_teams);
    check_reductions<std::uint64_t>(rig, as_teams);
    check_reductions<float>(rig, as_teams);
    check_reductions<double>(rig, as_teams);
  }
}

TEST_CASE("a barrier of one party never waits") {
  rig rig;
  const usher::barrier alone{rig.arbiter, 1};
  alone.arrive_and_wait();
  CHECK(alone.arrive_and_reduce(std::int64_t{-5}, usher::reduction::max) == -5);
  CHECK(alone.arrive_and_reduce(7U, usher::reduction::sum) == 7U);
}

}  // namespace
}  // namespace test
