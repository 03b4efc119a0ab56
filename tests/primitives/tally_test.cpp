// Tallies in one process. The scenarios of tests/processes have those that several share.
#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <optional>

#include "primitives/array_kernels.hpp"
#include "support/checks.hpp"
#include "support/os.hpp"

namespace test {
namespace {

using usher::reduction;

template <class T>
T start_of(reduction how) {
  using limits = std::numeric_limits<T>;
  if (how == reduction::sum) return 0;
  if (how == reduction::min) return limits::has_infinity ? limits::infinity() : limits::max();
  return limits::has_infinity ? -limits::infinity() : limits::lowest();
}

template <class T>
void check_tally(rig& rig, reduction how, u64 size) {
  const usher::tally<T> tally{rig.arbiter, size, how};
  const u64 span = std::max<u64>(size - 1, 1);  // the last element stays untouched
  const u64 count = rig.sized(5000, 50'000);
  std::vector<T> expected(size, start_of<T>(how));
  for (u64 step = 0; step < 3; ++step) {
    CAPTURE(sizeof(T), size, step);
    if (step == 2) {
      tally.clear();
      expected.assign(size, start_of<T>(how));
    }
    for (const usher::participant& p : rig.participants) {
      const u64 seed = step * 10 + p.index();
      launch(p, count, accumulate_at_random<T>{tally.ref(p), span, seed});
      for (u64 i = 0; i < count; ++i) {
        T& total = expected[mix(seed, i) % span];
        const T value = small_number<T>(mix(i, seed));
        if (how == reduction::sum) total += value;
        if (how != reduction::sum && (value < total) == (how == reduction::min)) total = value;
      }
    }
    CHECK((tally.to_vector() == expected));  // with no `wait` before it
  }
  std::vector<T> part(size / 2);
  tally.copy_to(part, size / 3);
  CHECK(std::equal(part.begin(), part.end(), &expected[size / 3]));
}

TEST_CASE("a tally is exact for each type and reduction, step after step") {
  rig rig;
  for (const reduction how : {reduction::sum, reduction::min, reduction::max}) {
    check_tally<int>(rig, how, 1);
    check_tally<u64>(rig, how, 257);
    check_tally<float>(rig, how, 20'001);
    check_tally<double>(rig, how, 100);
  }
  check_tally<int>(rig, reduction::sum, 300'001);
}

TEST_CASE("a byte that overflows changes the sum of no other element") {
  using namespace usher::detail;
  std::vector<u64> elements(byte_block);
  constexpr std::array starts{0U, 241U, 254U, 255U};
  for (u32 choice = 0; choice < 256 * 4 * 2; ++choice) {
    u32 word = 0;
    for (u32 byte = 0; byte < 4; ++byte) word |= starts.at(choice >> 2 * byte & 3) << 8 * byte;
    const u32 target = choice / 256 % 4;
    const u32 amount = choice < 256 * 4 ? 1 : most_for_a_byte;
    const auto sums = [&] {
      std::array<u64, 4> all{};
      for (u32 byte = 0; byte < 4; ++byte)
        all.at(byte) = elements[u64{byte} * byte_distance] + (word >> 8 * byte & 0xff);
      return all;
    };
    std::array expected = sums();
    expected.at(target) += amount;
    add_to_byte(elements.data(), &word, target * byte_distance, amount);
    REQUIRE(sums() == expected);
  }
}

/// Too many for a CPU participant's cache.
template <class T>
constexpr u64 size_with_bytes = (u64{16} << 20) / sizeof(T) + 3;

TEST_CASE("only integer sums that overflow a cache, but not by far, get bytes") {
  using namespace usher::detail;
  usher::arbiter arbiter{rig_options()};
  const usher::participant cpu = arbiter.attach_cpu();
  const auto has_bytes = [&]<class T>(T, u64 size, reduction how = reduction::sum) {
    const object_spec spec{.kind = "tally",
                           .type = scalar_of<T>,
                           .element_bytes = sizeof(T),
                           .size = size,
                           .fold = code_for<T>(how)};
    return tally_owner{arbiter, {}, spec}.share_of(cpu).shape.has_bytes;
  };
  CHECK(has_bytes(int{}, size_with_bytes<int>));
  CHECK(has_bytes(u64{}, size_with_bytes<u64>));
  CHECK_FALSE(has_bytes(int{}, size_with_bytes<int> / 2));
  CHECK_FALSE(has_bytes(int{}, size_with_bytes<int> * 8));
  CHECK_FALSE(has_bytes(int{}, size_with_bytes<int>, reduction::max));
  CHECK_FALSE(has_bytes(float{}, size_with_bytes<float>));
}

TEST_CASE("a tally is exact on both sides of the first element that uses its byte") {
  using namespace usher::detail;
  usher::arbiter arbiter{rig_options()};
  const usher::participant cpu = arbiter.attach_cpu();
  constexpr u64 size = size_with_bytes<u32>;
  const object_spec spec{.kind = "tally",
                         .type = scalar::uint32,
                         .element_bytes = 4,
                         .size = size,
                         .fold = atomic_op::add};
  const u64 border =
      u64{tally_owner{arbiter, {}, spec}.share_of(cpu).shape.plain_blocks} * byte_block;
  REQUIRE((border > 0 && border < size));

  const usher::tally<u32> tally{arbiter, size};
  cpu.launch(4000, [border, bins = tally.ref(cpu)](std::size_t i) {
    bins.accumulate(border - 2 + i % 4, 3);
  });
  for (const u64 count : {2U, 3U, 4U}) {
    std::vector<u32> read(count);
    tally.copy_to(read, border - 2);
    CHECK(read == std::vector<u32>(count, 3000));
  }
}

template <class T>
void check_crowded_tally(rig& rig) {
  const u64 size = size_with_bytes<T>;
  const u64 step = usher::detail::byte_distance / 2;  // to the last element, through each byte
  const usher::tally<T> tally{rig.arbiter, size};
  const u64 count = rig.sized(40'000, 2'000'000);
  std::vector<T> expected(size);
  for (const usher::participant& p : rig.participants) {
    const accumulate_near_end<T> kernel{tally.ref(p), step, p.index()};
    launch(p, count, kernel);
    for (u64 i = 0; i < count; ++i) expected[kernel.index_of(i)] += kernel.value_of(i);
  }
  CHECK((tally.to_vector() == expected));
  std::vector<T> part(9 * step);
  tally.copy_to(part, size - 1 - 10 * step);
  CHECK(std::equal(part.begin(), part.end(), &expected[size - 1 - 10 * step]));
  rig.arbiter.detach(rig[0]);
  CHECK((tally.to_vector() == expected));
  tally.clear();
  CHECK((tally.to_vector() == std::vector<T>(size)));
}

TEST_CASE("a tally that is larger than the cache is exact where adds crowd together") {
  rig rig;
  SECTION("of 32 bits") { check_crowded_tally<int>(rig); }
  SECTION("of 64 bits") { check_crowded_tally<u64>(rig); }
}

TEST_CASE("a long read of a tally gives every element, from any start") {
  rig rig;
  const usher::tally<u64> tally{rig.arbiter, size_with_bytes<u64>};
  for (const usher::participant& p : {rig[0], rig[2]})
    launch(p, tally.size(), accumulate_index<u64>{tally.ref(p)});
  constexpr u64 first = 1001;
  std::vector<u64> read(tally.size() - first, 99);
  tally.copy_to(read, first);
  u64 wrong = 0;
  for (u64 i = 0; i < read.size(); ++i) wrong += read[i] == 2 * ((first + i) % 17 + 1) ? 0 : 1;
  CHECK(wrong == 0);
}

TEST_CASE("a NaN loses to any number in a tally, and integers wrap") {
  usher::arbiter arbiter{rig_options()};
  const usher::participant cpu = arbiter.attach_cpu();
  const usher::tally<double> least{arbiter, 2, reduction::min};
  const usher::tally<int> sum{arbiter, 1};
  CHECK(sum.to_vector() == std::vector{0});
  cpu.launch(2, [low = least.ref(cpu), all = sum.ref(cpu)](std::size_t i) {
    low.accumulate(0, i == 0 ? 3 : std::nan(""));
    low.accumulate(1, std::nan(""));
    all.accumulate(0, std::numeric_limits<int>::max());
  });
  CHECK(least.to_vector() == std::vector{3, start_of<double>(reduction::min)});
  CHECK(sum.to_vector() == std::vector{-2});
}

TEST_CASE("a tally that has lost a share refuses reads until it is cleared") {
  rig rig;
  const usher::tally<u64> tally{rig.arbiter, 8, reduction::sum, "doses"};
  const usher::tally<u64> apart{rig.arbiter, 1};
  const usher::participant& victim = rig[GENERATE(0U, 2U)];
  const auto total = [](const usher::tally<u64>& of) { return of.to_vector()[0]; };
  launch(rig[1], 1000, accumulate_at_random<u64>{tally.ref(rig[1]), 1, 0});
  launch(rig[1], 1000, accumulate_at_random<u64>{apart.ref(rig[1]), 1, 0});
  const u64 sound = total(tally);
  REQUIRE(sound != 0);

  launch(victim, 1000, accumulate_at_random<u64>{tally.ref(victim), 9, 0});
  CHECK(summary(error_from([&] { total(tally); })) ==
        summary(errc::out_of_range, "doses", victim.name()));
  const usher::error later = error_from([&] { total(tally); });
  CHECK(later.code() == errc::peer_failed);
  CHECK(contains(later.what(), victim.name()));
  CHECK(total(apart) == sound);

  tally.clear();
  launch(rig[1], 1000, accumulate_at_random<u64>{tally.ref(rig[1]), 1, 0});
  CHECK(total(tally) == sound);
}

TEST_CASE("a tally refuses wrong sizes, ranges and participants") {
  rig rig;
  for (const u64 size : {u64{0}, (u64{1} << 31) + 1}) {
    CHECK(error_from([&] { usher::tally<int>{rig.arbiter, size}; }).code() ==
          errc::invalid_argument);
  }
  usher::tally<int> tally{rig.arbiter, 4};
  std::vector<int> two(2);
  for (const u64 first : {u64{3}, ~u64{0}})
    CHECK(error_from([&] { tally.copy_to(two, first); }).code() == errc::out_of_range);
  CHECK(error_from([&] {
          launch(rig[0], 1, accumulate_at_random<int>{tally.ref(rig[1]), 1, 0});
        }).code() == errc::wrong_participant);
  usher::arbiter other{rig_options()};
  CHECK(error_from([&] { static_cast<void>(tally.ref(other.attach_cpu())); }).code() ==
        errc::wrong_participant);

  const usher::tally<int> moved = std::move(tally);
  CHECK(moved.size() == 4);
  // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move): that is the test
  CHECK(error_from([&] { tally.clear(); }).code() == errc::invalid_argument);
}

usher::arbiter shared_arbiter() {
  return usher::arbiter::create("tally-" + std::to_string(usher::detail::os::thread_id()),
                                rig_options());
}

TEST_CASE("a shared tally keeps the share of work that outlives its owner") {
  usher::arbiter arbiter = shared_arbiter();
  const usher::participant cpu = arbiter.attach_cpu();
  std::atomic<bool> owner_has_gone = false;
  {
    const usher::tally<int> tally{arbiter, 1, reduction::sum, "sum"};
    cpu.launch(1, [&, sum = tally.ref(cpu)](std::size_t) {
      while (!owner_has_gone) sleep_for(1ms);
      sum.accumulate(0, 7);
    });
  }
  owner_has_gone = true;
  arbiter.wait();
  CHECK(usher::tally<int>{arbiter, 1, reduction::sum, "sum"}.to_vector() == std::vector{7});
}

TEST_CASE("a shared tally is exact while one thread launches and another waits") {
  usher::arbiter arbiter = shared_arbiter();
  const usher::participant cpu = arbiter.attach_cpu();
  const usher::tally<int> tally{arbiter, 1, reduction::sum, "sum"};
  with_background([&] { arbiter.wait(); },
                  [&] {
                    for (int step = 1; step <= 500; ++step) {
                      cpu.launch(1, [sum = tally.ref(cpu)](std::size_t) { sum.accumulate(0, 1); });
                      if (step % 50 == 0) CHECK(tally.to_vector() == std::vector{step});
                      sleep_for(50us);
                    }
                  });
}

TEST_CASE("a tally that outlives its arbiter throws") {
  std::optional<usher::arbiter> arbiter{rig_options()};
  const usher::tally<int> tally{*arbiter, 4};
  static_cast<void>(tally.ref(arbiter->attach_cpu()));
  arbiter.reset();
  CHECK(error_from([&] { static_cast<void>(tally.to_vector()); }).code() == errc::aborted);
}

}  // namespace
}  // namespace test
