// On a GPU these adds go through strips, while a CPU participant's reach the same elements singly.
#include <limits>
#include <numeric>

#include "primitives/crowd_kernels.hpp"
#include "support/checks.hpp"

namespace test {
namespace {

const std::vector<unsigned> crowd_sizes{8, 8, 2};

u64 crowd_threads(const usher::participant& who) { return sized(who, 512, 64 * 1024); }

enum class strips_were : u8 { unused, used, declined };

template <class T>
strips_were strips_for(rig& rig, const usher::participant& who,
                       const usher::atomic_array<T>& bins) {
  const usher::detail::port to = usher::detail::access::object_of(bins).bind(who).to;
  const usher::buffer<u64> seen{rig.arbiter, 2};
  launch(who, 1, inspect_strips{to.self, seen.ref(who)});
  rig.arbiter.wait();
  CHECK(static_cast<u32>(seen[0]) == 0);
  if (seen[0] >> 34 != to.handle) return strips_were::unused;
  return seen[1] == 0 ? strips_were::used : strips_were::declined;
}

/// Checks that each element hands out `initial`, `initial + amount` and so on, once each.
template <class T>
void check_crowd(rig& rig, crowd_plan plan, T initial, T amount, bool fetches,
                 strips_were expected) {
  using bits = std::make_unsigned_t<T>;
  CAPTURE(plan.elements, plan.diverges, initial, amount, fetches);
  const usher::atomic_array<T> bins{rig.arbiter, plan.elements, initial};
  const usher::local_buffer<T> olds{rig.arbiter,
                                    fetches ? crowd_threads(rig[0]) * crowd_plan::turns : 0};
  const auto plan_of = [&](const usher::participant& p) {
    return crowd_plan{plan.seed + p.index(), plan.elements, plan.diverges};
  };
  std::vector<add_as_crowd<T>> kernels;
  kernels.reserve(rig.participants.size());
  for (const usher::participant& p : rig.participants) {
    kernels.push_back(
        {bins.ref(p), olds.ref(p), plan_of(p), amount,
         p.index() == 0 ? usher::memory_order::relaxed : usher::memory_order::seq_cst});
  }
  for (const usher::participant& p : rig.participants)
    launch(p, crowd_threads(p), kernels.at(p.index()));
  rig.arbiter.wait();

  u64 wrong = 0;
  const auto steps_to = [&](T value) {
    using with_sign = std::make_signed_t<T>;
    const auto distance =
        static_cast<with_sign>(static_cast<bits>(value) - static_cast<bits>(initial));
    wrong += distance % static_cast<with_sign>(amount) != 0 ? 1 : 0;
    return static_cast<u64>(distance / static_cast<with_sign>(amount));
  };
  // Each element's end says how many old values it has to hand out.
  std::vector<u64> left;
  std::vector<std::vector<u8>> handed_out;
  for (const T end : bins.to_vector()) handed_out.emplace_back(left.emplace_back(steps_to(end)));
  for (const usher::participant& p : rig.participants) {
    std::vector<T> own(crowd_threads(p) * crowd_plan::turns);
    if (fetches) olds.copy_to(p, own);
    const crowd_plan its = plan_of(p);
    for (u64 call = 0; call < own.size(); ++call) {
      if (!its.takes_part(call)) continue;
      const u64 element = its.element_of(call);
      --left[element];
      if (fetches && handed_out[element].at(steps_to(own[call]))++ != 0) ++wrong;
    }
  }
  CHECK(count_other_than(left, 0) == 0);
  CHECK(wrong == 0);
  for (const usher::participant& p : rig.participants)
    CHECK(strips_for(rig, p, bins) == (p.is_gpu() ? expected : strips_were::unused));
}

TEST_CASE("a crowd on a small array gets each old value once") {
  const u64 elements = GENERATE(u64{1}, u64{129}, u64{4096});
  rig rig{crowd_sizes};
  for (const bool diverges : {false, true}) {
    const crowd_plan plan{elements, elements, diverges};
    check_crowd<u64>(rig, plan, 0, 1, true, strips_were::used);
    check_crowd<std::int32_t>(rig, plan, 1000, -3, true, strips_were::used);
  }
}

TEST_CASE("a crowd's adds are exact at the limits of their amounts, whatever the elements hold") {
  rig rig{crowd_sizes};
  const crowd_plan plan{1, 20, false};
  check_crowd<u64>(rig, plan, ~u64{0} / 3, 2048, false, strips_were::used);
  check_crowd<u64>(rig, plan, 0, 0 - u64{2048}, false, strips_were::used);
  check_crowd<u64>(rig, plan, 0, 2049, false, strips_were::unused);
  check_crowd<std::int32_t>(rig, plan, std::numeric_limits<std::int32_t>::min(), -2048, false,
                            strips_were::used);
  check_crowd<std::int32_t>(rig, plan, 0, -2049, true, strips_were::unused);
}

TEST_CASE("a crowd gets each old value once as those outgrow a strip's answer") {
  const bool diverges = GENERATE(false, true);
  rig rig{crowd_sizes};
  check_crowd<u64>(rig, {1, 1000, diverges}, (1 << 30) - 20, 1, true, strips_were::declined);
}

TEST_CASE("plain data follows a crowd's ordered adds") {
  rig rig{crowd_sizes};
  u64 threads = 0;
  for (const usher::participant& p : rig.participants) threads += crowd_threads(p);
  for (int attempt = 0; attempt < 4; ++attempt) {
    const usher::atomic_array<u64> counts{rig.arbiter, 256};
    const usher::buffer<u64> words{rig.arbiter, threads};
    const usher::buffer<u64> sums{rig.arbiter, counts.size()};
    u64 first = 0;
    for (const usher::participant& p : rig.participants) {
      launch(p, crowd_threads(p), last_one_reads{counts.ref(p), words.ref(p), sums.ref(p), first});
      first += crowd_threads(p);
    }
    rig.arbiter.wait();
    for (u64 i = 0; i < threads; ++i) sums[i % counts.size()] -= mix(i);
    CHECK(count_other_than(sums, 0) == 0);
    CHECK((strips_for(rig, rig[0], counts) == strips_were::used) == rig[0].is_gpu());
  }
}

/// A team on the first participant, which adds until that fails.
struct endless_crowd {
  static constexpr usher::team_shape shape{256, 3};

  explicit endless_crowd(rig& on)
      : bins{on.arbiter, 1000},
        returned{on.arbiter, team_size(on[0], shape)},
        signal{on.arbiter, 2},
        meeting{on.arbiter, 2} {
    const usher::detail::port to = usher::detail::access::object_of(bins).bind(on[0]).to;
    launch_team(on[0],
                add_until_failure{bins.ref(on[0]), returned.ref(on[0]), signal.ref(on[0]),
                                  meeting.ref(on[0]), to.self},
                shape);
    await("some adds", [&] { return peek(returned[returned.size() - 1]) >= 20; });
  }

  [[nodiscard]] u64 count_returned() const {
    u64 sum = 0;
    for (const u64& count : returned) sum += peek(count);
    return sum;
  }

  [[nodiscard]] bool was_in_strips() const { return static_cast<u32>(signal[1]) != 0; }

  usher::atomic_array<u64> bins;
  usher::buffer<u64> returned;
  usher::buffer<u64> signal;
  usher::barrier meeting;
};

TEST_CASE("a crowd that fails loses no add that had returned") {
  rig rig{crowd_sizes};
  const endless_crowd crowd{rig};
  u64 before_failure = 0;
  {
    // Whatever the strips hold now is never applied.
    const arbiter_pause pause{rig.arbiter};
    sleep_for(10ms);
    before_failure = crowd.count_returned();
    poke(crowd.signal[0], add_until_failure::go_out_of_range);
    await_idle({rig[0]});
  }
  CHECK(error_from([&] { rig.arbiter.wait(); }).code() == errc::out_of_range);
  CHECK(crowd.was_in_strips() == rig[0].is_gpu());
  const std::vector<u64> counts = crowd.bins.to_vector();
  const u64 counted = std::accumulate(counts.begin(), counts.end(), u64{0});
  CHECK(counted >= before_failure);
  CHECK(counted <= crowd.count_returned() + crowd.returned.size());
}

TEST_CASE("a crowd that a peer's failure has stopped can go on once recovered") {
  rig rig{crowd_sizes};
  const endless_crowd crowd{rig};
  static_cast<void>(crowd.meeting.ref(rig[2]));
  poke(crowd.signal[0], add_until_failure::go_to_meeting);
  rig[2].launch(1, [bins = crowd.bins.ref(rig[2])](std::size_t) { bins[bins.size()].add(1); });
  CHECK(error_from([&] { rig.arbiter.wait(); }).code() == errc::out_of_range);
  await_idle(rig.participants);
  CHECK(crowd.was_in_strips() == rig[0].is_gpu());
  static_cast<void>(rig.arbiter.recover());
  rig.participants.pop_back();
  check_crowd<u64>(rig, {1, 1000, false}, 0, 1, true, strips_were::used);
}

}  // namespace
}  // namespace test
