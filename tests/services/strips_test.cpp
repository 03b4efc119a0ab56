// The arbiter's end of a strip's request, a step at a time.
#include <array>
#include <random>
#include <utility>

#include "services/machine_tree.hpp"
#include "services/warp_sender.hpp"
#include "support/catch.hpp"

namespace usher::detail {
namespace {

constexpr auto largest_field = static_cast<i64>(strip_bias) - 1;

strip_values first_ones(u64 count, i64 value) {
  strip_values each{};
  std::fill_n(each.begin(), count, value);
  return each;
}

u64 element_of(core_rig& rig, u32 who, u32 array, u32 index) {
  return value_of(rig.call_with(who, array, atomic_op::load, {index}));
}

}  // namespace

TEST_CASE(
    "strips among other requests add to each element, and wait for any word that is missing") {
  const scalar type = GENERATE(scalar::int32, scalar::uint64);
  const u64 bits = type == scalar::int32 ? low_bits(32) : ~u64{0};
  constexpr u32 size = 2 * strip_elements + 77;
  core_rig rig;
  const u32 array = rig.open({.kind = "atomic_array", .type = type, .size = size, .initial = 9});
  const u32 who = rig.attach();
  warp_sender warps{rig, who};
  std::mt19937_64 random{bits};
  std::vector<i64> expected(size, 9);
  for (u32 turn = 0; turn < 8 * warp_slots; ++turn) {
    if (random() % 4 == 0) {
      REQUIRE(warps.load_in_cells(array, static_cast<u32>(random() % slot_cells + 1)));
      continue;
    }
    const auto first = static_cast<u32>(random() % 3 * strip_elements);
    strip_values amounts{};
    strip_values olds{};
    for (u32 i = 0; i < strip_elements && first + i < size; ++i) {
      amounts.at(i) = static_cast<i64>(random() % 2001) - 1000;
      olds.at(i) = std::exchange(expected[first + i], expected[first + i] + amounts.at(i));
    }
    const auto late = static_cast<u32>(random() % (strip_words + 2));
    REQUIRE(!warps.poll_without_word(
        late, [&] { warps.send_strip(array, needs_old_values | first, amounts); }));
    REQUIRE(!warps.strip_answer());
    REQUIRE(rig.poll());
    REQUIRE(warps.strip_answer() == olds);
  }
  for (u32 i = 0; i < size; ++i)
    REQUIRE(element_of(rig, who, array, i) == (static_cast<u64>(expected[i]) & bits));
}

TEST_CASE("a strip is declined whole just if an old value that it needs does not fit") {
  const scalar type = GENERATE(scalar::uint32, scalar::int64);
  const u64 bits = type == scalar::uint32 ? low_bits(32) : ~u64{0};
  const u32 size = GENERATE(as<u32>{}, strip_elements, strip_elements - 1);
  for (const i64 held : {largest_field, largest_field + 1, -largest_field, -largest_field - 1,
                         -largest_field - 2, i64{1} << 31, i64{3} << 31}) {
    core_rig rig;
    const u32 array = rig.open({.kind = "atomic_array", .type = type, .size = size});
    const u32 who = rig.attach();
    warp_sender warps{rig, who};
    const bool fits = held == largest_field || held == -largest_field;
    for (const u32 index : {0U, strip_words - 1, strip_words, size - 1}) {
      CAPTURE(held, index);
      const u64 value = static_cast<u64>(held) & bits;
      rig.call_with(who, array, atomic_op::exchange, {index, value});
      const u64 beside = element_of(rig, who, array, 1);
      warps.send_strip(array, needs_old_values, first_ones(size, 1));
      rig.poll();
      CHECK(warps.was_declined() == !fits);
      CHECK((!fits || warps.strip_answer().value_or(strip_values{}).at(index) == held));
      warps.send_strip(array, 0, first_ones(size, -largest_field));
      rig.poll();
      CHECK(!warps.was_declined());
      const auto added = static_cast<u64>((fits ? 1 : 0) - largest_field);
      CHECK(element_of(rig, who, array, index) == ((value + added) & bits));
      CHECK(element_of(rig, who, array, 1) == ((beside + added) & bits));
      for (u32 i = 0; i < size; ++i) rig.call_with(who, array, atomic_op::exchange, {i, 0});
    }
  }
}

TEST_CASE("a strip that cannot be served at once is declined, and changes nothing") {
  core_rig rig;
  const u32 array = rig.open(array_spec);
  const u32 who = rig.attach();
  const u32 other = rig.attach();
  warp_sender warps{rig, who};
  u32 handle = array;
  u64 first = 0;
  u64 count = 4;
  op code = atomic_op::add;
  SECTION("with an amount past the end") { count = array_spec.size + 1; }
  SECTION("with another operation") { code = atomic_op::load; }
  SECTION("past the end") { first = GENERATE(as<u64>{}, array_spec.size, ~0U); }
  SECTION("of floats") {
    handle = rig.open({.kind = "atomic_array", .type = scalar::float32, .size = 4});
  }
  SECTION("for another kind of object") { handle = rig.open(mutex_spec); }
  SECTION("for no object") { handle = array + 100; }
  SECTION("while someone waits for an element") { rig.park(other, array, atomic_op::wait, {3, 0}); }
  SECTION("after a fault") { rig.fault(who); }
  rig.poll();
  const u64 changes = rig.changes();
  warps.send_strip(handle, first, first_ones(count, 1), code);
  rig.poll();
  CHECK(warps.was_declined());
  CHECK(rig.changes() == changes);
  CHECK(element_of(rig, other, array, 3) == 0);
}

TEST_CASE("a strip for an array on another machine is declined") {
  machine_tree tree{array_spec, {0}};
  const tree_caller caller = tree.join(1);
  warp_sender warps{tree[1], caller.channel};
  warps.send_strip(caller.handle, 0, first_ones(1, 1));
  tree[1].poll();
  CHECK(warps.was_declined());
}

TEST_CASE("a strip counts as a change unless all its amounts are zero") {
  core_rig rig;
  const u32 array =
      rig.open({.kind = "atomic_array", .type = scalar::int32, .size = strip_elements});
  warp_sender warps{rig, rig.attach()};
  for (u32 index = 0; index <= strip_elements; ++index) {
    strip_values amounts{};
    if (index < strip_elements) amounts.at(index) = -1;
    const u64 before = rig.changes();
    warps.send_strip(array, 0, amounts);
    REQUIRE(rig.poll());
    REQUIRE(rig.changes() == before + (index < strip_elements ? 1 : 0));
  }
}

}  // namespace usher::detail
