// Simulated warps that add to an array through strips, as if they were part of a crowd.
#include <algorithm>
#include <atomic>

#include "lane_rig.hpp"
#include "support/catch.hpp"

namespace lane_test {
namespace {

using usher::errc;
using usher::detail::add_form;
using usher::detail::strip_elements;

/// All warps are on one participant, which is given strips.
template <class T>
struct crowd_rig : lane_rig {
  static constexpr u32 elements = 2 * strip_elements + 5;

  std::array<usher::atomic_array<T>, 2> arrays{usher::atomic_array<T>{arbiter, elements},
                                               usher::atomic_array<T>{arbiter, elements}};
  std::array<usher::detail::port, 2> ports{bind(arrays[0], participants[0]).to,
                                           bind(arrays[1], participants[0]).to};
  usher::detail::local_state& self = *ports[0].self;
  std::vector<usher::detail::strip> strips = std::vector<usher::detail::strip>(3);
  std::atomic<u32> direct_calls = 0;

  explicit crowd_rig(u32 crowd = usher::detail::least_crowd(elements)) {
    self.strips = strips.data();
    self.strip_count = static_cast<u32>(strips.size());
    self.resident_threads = 1U << 16;
    std::ranges::fill(self.crowds, crowd);
  }

  usher::detail::reply add(lane_group group, u32 array, u32 index, T amount,
                           add_form form = add_form::relaxed) {
    using namespace usher::detail;
    const port& to = ports.at(array);
    return add_to_element<T>(
        group, to, {index, elements, to_bits(amount), form}, [&](lane_group rest) {
          ++direct_calls;
          return call_scattered(rest, to, atomic_op::add, {index, to_bits(amount)},
                                usher::memory_order::relaxed);
        });
  }

  /// One whole warp adds 1 to elements of each strip.
  std::array<usher::detail::reply, warp_lanes> add_once(add_form form = add_form::relaxed) {
    std::array<usher::detail::reply, warp_lanes> replies{};
    simulated_warp{}.run(all_lanes, [&](lane_group lanes) {
      replies.at(lanes.lane()) = add(lanes, 0, spread(lanes.lane()), 1, form);
    });
    return replies;
  }

  static u32 spread(u32 lane) { return elements - 1 - 8 * lane; }

  void check_at_rest() const {
    CHECK(static_cast<u32>(self.strip_users) == 0);
    CHECK(std::ranges::min(self.crowds) == std::ranges::max(self.crowds));
    for (const usher::detail::strip& one : strips) CHECK(one.turn % (1U << 28) == 0);
  }
};

TEMPLATE_TEST_CASE("groups of any shape get each old value once, in strips and beside them",
                   "[lanes]", std::int32_t, u64) {
  crowd_rig<TestType> rig;
  constexpr u32 elements = rig.elements;
  // The first array counts up and the second down.
  journal<std::pair<u32, TestType>> seen;
  rig.run([&](u32 warp, lane_group lanes) {
    diverge(lanes, 50 + warp, 24, [&](lane_group group, std::mt19937_64& random) {
      const u64 shared = usher::detail::from_leader(group, random());
      const auto array = static_cast<u32>((shared % 8 == 0 ? random() : shared / 8 % 6 / 5) % 2);
      const auto index = static_cast<u32>(elements - 1 - random() % 29 * 9);
      const auto amount = static_cast<TestType>(array == 0 ? 1 : -1);
      const add_form form = shared / 64 % 6 == 0 ? add_form::ordered : add_form::relaxed;
      const u64 old =
          usher::detail::require(rig.ports.at(array), rig.add(group, array, index, amount, form));
      seen.add({array * elements + index, usher::detail::from_bits<TestType>(old) * amount});
    });
  });
  std::ranges::sort(seen.entries());
  std::vector<TestType> counts(2 * elements);
  for (const auto& [location, ticket] : seen.entries()) REQUIRE(ticket == counts.at(location)++);
  for (u32 i = 0; i < elements; ++i) {
    REQUIRE(rig.arrays[0][i].load() == counts.at(i));
    REQUIRE(rig.arrays[1][i].load() == 0 - counts.at(elements + i));
  }
  CHECK(rig.direct_calls > 0);
  CHECK(rig.direct_calls < seen.entries().size());
  rig.check_at_rest();
}

TEST_CASE("a strip's epoch wraps, with a delegate of any size that may be one", "[lanes]") {
  crowd_rig<u64> rig;
  simulated_warp{}.run(all_lanes, [&](lane_group lanes) {
    for (u32 size = usher::detail::least_crowd_group; size <= warp_lanes; ++size) {
      const u32 mask = all_lanes << (warp_lanes - size);
      if (has_lane(mask, lanes.lane())) rig.add(lanes.only(mask), 0, 4 * lanes.lane() + 3, size);
      lanes.sync();
    }
  });
  CHECK(rig.direct_calls == 0);
  for (u32 lane = 0; lane < warp_lanes; ++lane) {
    const u64 first = std::max(warp_lanes - lane, usher::detail::least_crowd_group);
    CHECK(rig.arrays[0][4 * lane + 3].load() ==
          (first + warp_lanes) * (warp_lanes + 1 - first) / 2);
  }
  rig.check_at_rest();
}

TEST_CASE("strips are used only by a crowd, on an array that they hold", "[lanes]") {
  const u32 least = usher::detail::least_crowd(crowd_rig<u64>::elements);
  const auto [crowd, strips, direct] = GENERATE_COPY(
      table<u32, u32, u32>({{least, 3, 0}, {least - 1, 3, warp_lanes}, {least, 2, warp_lanes}}));
  crowd_rig<u64> rig{crowd};
  rig.self.strip_count = strips;
  rig.add_once();
  CHECK(rig.direct_calls == direct);
  for (u32 lane = 0; lane < warp_lanes; ++lane) CHECK(rig.arrays[0][rig.spread(lane)].load() == 1);
  rig.check_at_rest();
}

TEST_CASE("adds with no result keep to their posts where a warp has few elements", "[lanes]") {
  const u32 distinct = usher::detail::least_crowd_group - GENERATE(0U, 1U);
  const add_form form = GENERATE(add_form::posted, add_form::relaxed);
  const u32 crowds = GENERATE(3U, 4U, 8U);
  crowd_rig<u64> rig{crowds * usher::detail::least_crowd(crowd_rig<u64>::elements)};
  simulated_warp{}.run(
      all_lanes, [&](lane_group lanes) { rig.add(lanes, 0, lanes.lane() % distinct, 1, form); });
  const bool is_direct =
      form == add_form::posted && (distinct < usher::detail::least_crowd_group || crowds < 4);
  CHECK(rig.direct_calls == (is_direct ? warp_lanes : 0));
  rig.check_at_rest();
}

TEST_CASE("an add in the strips does not overtake an earlier post", "[lanes]") {
  using namespace usher::detail;
  crowd_rig<u64> rig;
  const port& to = rig.ports[0];
  const u32 unwritten = fetch_add(&rig.self.ring_next, 1U);
  auto later = std::async(std::launch::async, [&] { rig.add_once(add_form::posted); });
  CHECK(later.wait_for(std::chrono::milliseconds{50}) == std::future_status::timeout);
  CHECK(rig.arrays[0][rig.spread(0)].load() == 0);
  wire_store(&to.wire->ring[unwritten % ring_lines],
             encode(ring_tag(unwritten), {pack_post(to.handle, rig.spread(0)), 10}));
  later.get();
  CHECK(rig.arrays[0][rig.spread(0)].load() == 11);
  CHECK(rig.direct_calls == 0);
}

TEST_CASE("just the lanes of a declined strip ask again, and the strips then rest", "[lanes]") {
  constexpr u64 large = u64{1} << 40;
  crowd_rig<u64> rig;
  rig.arrays[0][rig.spread(0)].store(large);
  rig.add_once(add_form::posted);
  CHECK(rig.direct_calls == 0);
  CHECK(rig.self.strips_rest_until == 0);

  const auto replies = rig.add_once();
  CHECK(rig.direct_calls == 1);
  for (u32 lane = 0; lane < warp_lanes; ++lane) {
    CHECK(replies.at(lane).value == (lane == 0 ? large + 1 : 1));
    CHECK(rig.arrays[0][rig.spread(lane)].load() == replies.at(lane).value + 1);
  }
  CHECK(rig.self.strips_rest_until != 0);
  rig.self.strips_rest_until = usher::detail::never;
  rig.add_once(add_form::posted);
  CHECK(rig.direct_calls == 1 + warp_lanes);
  rig.check_at_rest();
}

TEST_CASE("lanes that wait in strips hear of a failure, as members and as a delegate", "[lanes]") {
  using namespace usher::detail;
  const add_form form = GENERATE(add_form::posted, add_form::ordered);
  crowd_rig<u64> rig;
  SECTION("for a delegate") {
    for (strip& one : rig.strips) one.turn = strip_claim;
  }
  SECTION("for a slot") { rig.self.next_warp += warp_slots; }
  SECTION("for an answer") { rig.self.next_warp += 1; }
  rig.arbiter.abort("enough");
  for (const reply& answer : rig.add_once(form)) CHECK(answer.code == errc::aborted);
  CHECK(rig.direct_calls == 0);
}

}  // namespace
}  // namespace lane_test
