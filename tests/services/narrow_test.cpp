// The arbiter's end of narrow requests, a step at a time.
#include <array>
#include <random>
#include <utility>
#include <vector>

#include "services/machine_tree.hpp"
#include "services/warp_sender.hpp"
#include "support/catch.hpp"

namespace usher::detail {
namespace {

warp_operands each_lane_adds(u64 amount) {
  warp_operands each{};
  for (u32 lane = 0; lane < slot_cells; ++lane) each.at(lane) = {lane, amount};
  return each;
}

}  // namespace

TEST_CASE("an answer of one word or two keeps every bit of a reply") {
  constexpr u64 edge = short_answer_bias;
  for (const u64 value : {u64{0}, ~u64{0}, edge - 1, 0 - edge}) {
    CHECK(!narrow_answer::of({errc::ok, 0, value}).is_long());
    CHECK(narrow_answer::of({errc::ok, 0, value}).unpacked().value == value);
  }
  for (const reply sent : {reply{errc::ok, 0, edge}, reply{errc::ok, 0, ~edge},
                           reply{errc::ok, 1, 0}, reply{errc::owner_died, ~0U, ~u64{0}}}) {
    const narrow_answer words = narrow_answer::of(sent);
    CHECK((words.first | words.second) >> 62 == 0);
    CHECK(pack(words.unpacked()).meta == pack(sent).meta);
    CHECK(words.unpacked().value == sent.value);
  }
}

TEST_CASE("narrow requests among others keep all 64 bits, and wait for any word that is missing") {
  core_rig rig;
  const u32 array = rig.open(array_spec);
  warp_sender warps{rig, rig.attach()};
  const auto code = GENERATE(atomic_op::add, atomic_op::max, atomic_op::exchange);
  std::mt19937_64 random{static_cast<u64>(code)};
  std::array<u64, array_spec.size> expected{};
  for (u32 turn = 0; turn < 12 * warp_slots; ++turn) {
    if (random() % 4 == 0) {
      REQUIRE(warps.load_in_cells(array, static_cast<u32>(random() % slot_cells + 1)));
      continue;
    }
    // Answers are short at first. Later those of either side of the limit come too.
    const std::array<u64, 6> highs{0, ~0U, 0x0fff'ffff, 0x1000'0000, 0xefff'ffff, random()};
    const u64 high = highs.at(random() % (turn < 6 * warp_slots ? 2 : highs.size())) << 32;
    warp_operands each{};
    for (operands& one : each)
      one = {static_cast<u32>(random() % array_spec.size), high | random() >> 32};
    const auto late = static_cast<u32>(random() % (slot_cells + 2));
    REQUIRE(!warps.poll_without_word(late, [&] { warps.send_narrow(array, code, each); }));
    for (u32 lane = 0; lane < slot_cells; ++lane) REQUIRE(!warps.answer(lane));
    REQUIRE(rig.poll());
    for (u32 lane = 0; lane < slot_cells; ++lane) {
      u64& element = expected.at(each.at(lane).index);
      REQUIRE(code_of(warps.answer(lane)) == errc::ok);
      REQUIRE(value_of(warps.answer(lane)) ==
              std::exchange(element, apply<u64>(code, element, each.at(lane).value)));
    }
  }
}

TEST_CASE("many narrow compare-exchanges in one pass take effect in turn") {
  core_rig rig;
  const scalar type = GENERATE(scalar::int32, scalar::uint64, scalar::float32);
  // Large enough to be prefetched.
  const u32 array = rig.open({.kind = "atomic_array", .type = type, .size = 1U << 18});
  const u32 who = rig.attach();
  warp_sender warps{rig, who};
  std::vector<warp_sender> sent;
  for (u64 turn = 0; turn < warp_slots; ++turn) {
    warp_operands each{};
    // Every second warp expects what the one before it has just replaced.
    for (u32 lane = 0; lane < slot_cells; ++lane)
      each.at(lane) = {lane << 13, turn / 2 << 32 | (turn / 2 + 1 + 1000 * (turn % 2))};
    warps.send_narrow(array, atomic_op::compare_exchange_halves, each);
    sent.push_back(warps);
  }
  while (rig.poll()) {
  }
  for (u64 turn = 0; turn < warp_slots; ++turn) {
    for (u32 lane = 0; lane < slot_cells; ++lane)
      REQUIRE(value_of(sent.at(turn).answer(lane)) == (turn + 1) / 2);
  }
}

TEST_CASE("of a narrow request for a lock, one lane gets it") {
  core_rig rig;
  const u32 lock = rig.open(mutex_spec);
  warp_sender warps{rig, rig.attach()};
  warps.send_narrow(lock, lock_op::acquire, {});
  rig.poll();
  for (u32 lane = 0; lane < slot_cells; ++lane)
    CHECK(code_of(warps.answer(lane)) == (lane == 0 ? errc::ok : errc::busy));
}

TEST_CASE("an index past the end fails its own lane of a narrow request") {
  core_rig rig;
  const u32 array = rig.open(array_spec);
  warp_sender warps{rig, rig.attach()};
  for (u32 bad = 0; bad < slot_cells; ++bad) {
    warp_operands each = each_lane_adds(1);
    each.at(bad).index = bad % 2 == 0 ? array_spec.size : low_bits(narrow_index_bits);
    warps.send_narrow(array, atomic_op::add, each);
    rig.poll();
    REQUIRE(code_of(warps.answer(bad)) == errc::out_of_range);
    for (u32 lane = 0; lane < slot_cells; ++lane) {
      if (lane != bad) REQUIRE(value_of(warps.answer(lane)) == (lane < bad ? bad - 1 : bad));
    }
  }
}

TEST_CASE("a warp's adds count as a change unless all are zero") {
  core_rig rig;
  const u32 array = rig.open(array_spec);
  warp_sender warps{rig, rig.attach()};
  for (u32 lane = 0; lane <= slot_cells; ++lane) {
    warp_operands each = each_lane_adds(0);
    if (lane < slot_cells) each.at(lane).value = 1;
    const u64 before = rig.changes();
    warps.send_narrow(array, atomic_op::add, each);
    REQUIRE(rig.poll());
    REQUIRE(rig.changes() == before + (lane < slot_cells ? 1 : 0));
  }
}

TEST_CASE("a narrow request that follows a fault is refused") {
  core_rig rig;
  const u32 array = rig.open(array_spec);
  const u32 doomed = rig.attach();
  const u32 bystander = rig.attach();
  rig.call(doomed, array, atomic_op::load);
  warp_sender warps{rig, doomed};
  rig.fault(doomed);
  warps.send_narrow(array, atomic_op::add, each_lane_adds(1));
  rig.arbiter.slots.poll(false);
  for (u32 lane = 0; lane < slot_cells; ++lane)
    CHECK(code_of(warps.answer(lane)) == errc::kernel_fault);
  CHECK(value_of(rig.call(bystander, array, atomic_op::load)) == 0);
}

TEST_CASE("a narrow request in a call slot, or with pairs of cells, fails its sender") {
  core_rig rig;
  const u32 array = rig.open(array_spec);
  for (const auto& [slot, code] :
       {std::pair{1U, atomic_op::add}, {call_slots, atomic_op::compare_exchange}}) {
    const u32 who = rig.attach();
    *slot_lines::of(rig.wire(who), slot).head =
        encode(1, {pack(request_head{array, code, narrow_mark}), 0});
    rig.poll();
    CHECK(code_of(rig.call(who, array, atomic_op::load)) == errc::protocol_error);
  }
}

TEST_CASE("the answers to a narrow request may come from another machine") {
  object_spec spec = array_spec;
  spec.initial = GENERATE(u64{7}, u64{7} << 61);
  machine_tree tree{spec, {0}};
  const tree_caller caller = tree.join(1);
  warp_sender warps{tree[1], caller.channel};
  warp_operands each{};
  for (u32 lane = 0; lane < slot_cells; ++lane) each.at(lane) = {lane / 4, 1};
  warps.send_narrow(caller.handle, atomic_op::add, each);
  tree[1].poll();
  CHECK(!warps.answer(0));
  tree.carry_all();
  for (u32 lane = 0; lane < slot_cells; ++lane)
    CHECK(value_of(warps.answer(lane)) == spec.initial + lane % 4);
}

}  // namespace usher::detail
