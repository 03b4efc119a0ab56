// The rings of posts, a step at a time.
#include <array>
#include <random>
#include <utility>

#include "services/core_rig.hpp"
#include "support/catch.hpp"

namespace usher::detail {

TEST_CASE("posts are applied once and in order, lap after lap") {
  core_rig rig;
  const u32 who = rig.attach();
  const u32 array = rig.open(array_spec);
  constexpr u32 posts = 6 * ring_lines;
  for (u32 sent = 1; sent <= posts; ++sent) {
    rig.post(who, array, 0, sent);
    if (sent % 1500 == 0) rig.poll();
  }
  CHECK(value_of(rig.call(host_channel(0), array, atomic_op::load)) ==
        u64{posts} * (posts + 1) / 2);
  CHECK(rig.wire(who).ring_taken == posts);
}

TEST_CASE("both adds of a shared post count, and neither may lie past the end") {
  core_rig rig;
  const u32 array = rig.open(array_spec);
  const auto past_end = static_cast<u32>(array_spec.size);
  const auto post_pair = [&](u32 first, u32 second) {
    const u32 who = rig.attach();
    rig.post(who, array, pair_flag | first, bit_cast<u64>(add_pair{-3, 10, second}));
    rig.poll();
    return code_of(rig.call(who, array, atomic_op::load));
  };
  CHECK(post_pair(0, 0) == errc::ok);
  CHECK(value_of(rig.call(host_channel(0), array, atomic_op::load)) == 7);
  CHECK(post_pair(past_end, 1) == errc::out_of_range);
  CHECK(post_pair(1, past_end) == errc::out_of_range);
  CHECK(post_pair(1, ~0U) == errc::out_of_range);
}

TEST_CASE("a run of posts of every form stops at a missing word, and at another object's post") {
  core_rig rig;
  const u32 who = rig.attach();
  const std::array arrays{rig.open(array_spec), rig.open(array_spec)};
  std::array<std::array<u64, array_spec.size>, 2> expected{};
  std::mt19937_64 random{1};
  const auto post_one = [&](std::size_t which) {
    const auto index = static_cast<u32>(random() % array_spec.size);
    if (random() % 4 == 0) {
      const u64 amount = random() >> random() % 64;
      rig.post(who, arrays.at(which), index, amount);
      expected.at(which).at(index) += amount;
      return;
    }
    const add_pair both{static_cast<std::int16_t>(random()), static_cast<std::int16_t>(random()),
                        static_cast<u32>(random() % array_spec.size)};
    rig.post(who, arrays.at(which), pair_flag | index, bit_cast<u64>(both));
    expected.at(which).at(index) += static_cast<u64>(both.first_amount);
    expected.at(which).at(both.second_index) += static_cast<u64>(both.second_amount);
  };
  for (u32 sent = 0; sent < 6 * ring_lines;) {
    const auto count = static_cast<u32>(random() % 300 + 1);
    const auto late = static_cast<u32>(sent + random() % count);
    line& late_line = rig.wire(who).ring[(ring_start + late) % ring_lines];
    u64& late_word = random() % 2 == 0 ? late_line.first : late_line.second;
    u64 other_word = late_word;
    for (u32 i = 0; i < count; ++i, ++sent) post_one(random() % 16 == 0 ? 1 : 0);
    std::swap(late_word, other_word);
    rig.poll();
    REQUIRE(rig.wire(who).ring_taken == late);
    std::swap(late_word, other_word);
    rig.poll();
    REQUIRE(rig.wire(who).ring_taken == sent);
  }
  for (std::size_t which = 0; which < arrays.size(); ++which) {
    for (u32 index = 0; index < array_spec.size; ++index) {
      REQUIRE(value_of(rig.call_with(who, arrays.at(which), atomic_op::load, {index})) ==
              expected.at(which).at(index));
    }
  }
}

}  // namespace usher::detail
