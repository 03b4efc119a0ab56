// How the slot server finds, answers and refuses requests, a step at a time.
#include <algorithm>
#include <array>
#include <random>
#include <utility>
#include <vector>

#include "services/core_rig.hpp"
#include "support/catch.hpp"

namespace usher::detail {

TEST_CASE("a request is served once, when its last word has arrived, in any order of words") {
  core_rig rig;
  const u32 who = rig.attach();
  const u32 array = rig.open(array_spec);
  call_slot& slot = rig.wire(who).calls[5];
  const std::array<u64*, 6> words{&slot.head.first,     &slot.head.second,
                                  &slot.cells[0].first, &slot.cells[0].second,
                                  &slot.cells[1].first, &slot.cells[1].second};
  std::array<std::size_t, 6> sequence{0, 1, 2, 3, 4, 5};
  constexpr u64 large = 0xc000'0000'0000'0001;  // its top bits travel in the other word
  u64 served = 0;
  do {
    const slot_tags tags = rig.next_tags(who, 5, 2);
    const std::array lines{encode(tags.head, {pack(request_head{array, atomic_op::add, 2}), 0}),
                           encode(tags.cell(0), {3, 1}), encode(tags.cell(1), {4, large})};
    for (const std::size_t word : sequence) {
      REQUIRE(!rig.poll());
      REQUIRE(!core_rig::read(slot.answers[0], tags.cell(0)));
      *words.at(word) = word % 2 == 0 ? lines.at(word / 2).first : lines.at(word / 2).second;
    }
    REQUIRE(rig.poll());
    REQUIRE(value_of(core_rig::read(slot.answers[0], tags.cell(0))) == served);
    REQUIRE(value_of(core_rig::read(slot.answers[1], tags.cell(1))) == served * large);
    ++served;
  } while (std::ranges::next_permutation(sequence).found);
}

TEST_CASE("a ring in use is read in every pass, and any other once in a lap of the channels") {
  core_rig rig;
  constexpr u32 channels = 9;
  u32 who = 0;
  for (u32 attached = 1; attached < channels; ++attached) who = rig.attach();
  const u32 array = rig.open(array_spec);
  slot_server& slots = rig.arbiter.slots;
  const auto passes_for_a_post = [&] {
    rig.post(who, array, 0, 1);
    u32 passes = 1;
    while (passes <= channels && !slots.poll(false)) ++passes;
    return passes;
  };
  for (int lull = 0; lull < 3; ++lull) {
    const u32 cold = passes_for_a_post();
    CHECK((cold > 1 && cold <= channels));
    CHECK(passes_for_a_post() == 1);
    slots.cool_down();
    CHECK(passes_for_a_post() == 1);
    slots.cool_down();
    slots.cool_down();
  }
  CHECK(value_of(rig.call(who, array, atomic_op::load)) == 9);
}

TEST_CASE("an idle arbiter finds a request in any slot within eight laps of the channels") {
  core_rig rig;
  const u32 who = rig.attach();
  const u32 counter = rig.open(counter_spec);
  constexpr u32 channels = 2;
  const auto is_found = [&] {
    for (u32 pass = 0; pass < 8 * channels; ++pass) {
      if (rig.arbiter.slots.poll(false)) return !rig.arbiter.slots.poll(false);
    }
    return false;
  };
  const message add_one{pack(request_head{counter, atomic_op::add, 0}), 1};
  for (u32 slot = 0; slot < call_slots; ++slot) {
    rig.wire(who).calls[slot].head = encode(rig.next_tags(who, slot, 0).head, add_one);
    REQUIRE(is_found());
  }
  for (park_slot& slot : rig.wire(who).parks) {
    slot.terms = encode(1, {});
    slot.head = encode(1, add_one);
    REQUIRE(is_found());
  }
  CHECK(value_of(rig.call(who, counter, atomic_op::load)) == call_slots + park_slots);
}

TEST_CASE("under a steady load, a request in a cold slot waits for a bounded number of others") {
  core_rig rig;
  const u32 busy = rig.attach();
  const u32 quiet = rig.attach();
  const u32 counter = rig.open(counter_spec);
  constexpr u32 channels = 3;
  const auto send = [&](u32 who, u32 slot) {
    const slot_tags tags = rig.next_tags(who, slot, 0);
    rig.wire(who).calls[slot].head =
        encode(tags.head, {pack(request_head{counter, atomic_op::add, 0}), 1});
    return tags.answer;
  };
  const u32 load = GENERATE(1U, call_slots);
  const u32 most_passes = load == 1 ? 8 * channels : channels;
  for (u32 slot = 0; slot < load; ++slot) send(busy, slot);
  rig.poll();
  for (u32 cold = 0; cold < call_slots; ++cold) {
    const u32 tag = send(quiet, cold);
    u32 passes = 0;
    for (; !core_rig::read(rig.wire(quiet).calls[cold].answer, tag); ++passes) {
      REQUIRE(passes < most_passes);
      for (u32 slot = 0; slot < load; ++slot) send(busy, slot);
      REQUIRE(rig.arbiter.slots.poll(false));
    }
  }
}

TEST_CASE("a warp's cells keep all 64 bits both ways, and wait for any word that is missing") {
  core_rig rig;
  const u32 who = rig.attach();
  const u32 array = rig.open(array_spec);
  const auto code = GENERATE(atomic_op::add, atomic_op::min, atomic_op::max, atomic_op::exchange);
  std::mt19937_64 random{static_cast<u64>(code)};
  std::array<u64, array_spec.size> expected{};
  for (u32 turn = 0; turn < 8 * warp_slots; ++turn) {
    const u32 which = call_slots + turn % warp_slots;
    const auto cells = static_cast<u32>(random() % slot_cells + 1);
    const slot_lines slot = slot_lines::of(rig.wire(who), which);
    const slot_tags tags = rig.next_tags(who, which, cells);
    line& late_cell = slot.cells[random() % cells];
    u64& late_word = random() % 2 == 0 ? late_cell.first : late_cell.second;
    u64 other_word = late_word;
    std::vector<u64> olds;
    for (u32 cell = 0; cell < cells; ++cell) {
      const message asked{random() % array_spec.size, random() >> random() % 4};
      slot.cells[cell] = encode(tags.cell(cell), asked);
      u64& element = expected.at(asked.meta);
      olds.push_back(std::exchange(element, apply<u64>(code, element, asked.value)));
    }
    *slot.head = encode(tags.head, {pack(request_head{array, code, cells}), 0});
    std::swap(late_word, other_word);
    REQUIRE(!rig.poll());
    std::swap(late_word, other_word);
    const line unused = slot.answers[slot_cells - 1];
    REQUIRE(rig.poll());
    for (u32 cell = 0; cell < cells; ++cell)
      REQUIRE(value_of(core_rig::read(slot.answers[cell], tags.cell(cell))) == olds.at(cell));
    REQUIRE((cells == slot_cells || slot.answers[slot_cells - 1] == unused));
  }
}

TEST_CASE("an index past the end fails its own cell, wherever that is in a warp's request") {
  core_rig rig;
  const u32 who = rig.attach();
  const u32 array = rig.open(array_spec);
  constexpr u32 cells = 11;
  for (u32 bad = 0; bad < cells; ++bad) {
    const slot_lines slot = slot_lines::of(rig.wire(who), call_slots + bad);
    const slot_tags tags = rig.next_tags(who, call_slots + bad, cells);
    for (u32 cell = 0; cell < cells; ++cell)
      slot.cells[cell] = encode(tags.cell(cell), {cell == bad ? array_spec.size : 0, 1});
    *slot.head = encode(tags.head, {pack(request_head{array, atomic_op::add, cells}), 0});
    rig.poll();
    for (u32 cell = 0; cell < cells; ++cell) {
      REQUIRE(code_of(core_rig::read(slot.answers[cell], tags.cell(cell))) ==
              (cell == bad ? errc::out_of_range : errc::ok));
    }
  }
}

TEST_CASE("no old answer is taken for a new one, however long a cell goes unused") {
  core_rig rig;
  const u32 who = rig.attach();
  const u32 array = rig.open(array_spec);
  std::array<u64, slot_cells> expected{};
  u32 warps = 0;
  for (u32 step = 0; step < 12 * warp_slots; ++step) {
    const u32 cells = step * step % 41 % 33;
    if (cells == 0) {
      REQUIRE(value_of(rig.call(who, array, atomic_op::add, 1)) == expected[0]++);
      continue;
    }
    const u32 which = cells <= lane_cells ? 0 : call_slots + warps++ % warp_slots;
    const slot_lines slot = slot_lines::of(rig.wire(who), which);
    const slot_tags tags = rig.next_tags(who, which, cells);
    *slot.head = encode(tags.head, {pack(request_head{array, atomic_op::add, cells}), 0});
    for (u32 cell = 0; cell < cells; ++cell) {
      REQUIRE(!rig.poll());
      slot.cells[cell] = encode(tags.cell(cell), {cell, 1});
    }
    const line old = slot.answers[cells - 1];
    rig.poll();
    for (u32 cell = 0; cell < cells; ++cell) {
      REQUIRE(value_of(core_rig::read(slot.answers[cell], tags.cell(cell))) == expected.at(cell)++);
    }
    const line fresh = slot.answers[cells - 1];
    for (const line torn : {old, line{old.first, fresh.second}, line{fresh.first, old.second}}) {
      REQUIRE(!core_rig::read(torn, tags.cell(cells - 1)));
    }
  }
}

TEST_CASE("warp slots are served in turn, by the next pass of a channel in use") {
  core_rig rig;
  const u32 who = rig.attach();
  // Large enough to be prefetched, by indices that the arbiter has not checked yet.
  const u32 array = rig.open({.kind = "atomic_array", .type = scalar::uint64, .size = 1U << 18});
  std::array<slot_tags, warp_slots> sent{};
  const auto lines = [&](u32 turn) {
    return slot_lines::of(rig.wire(who), call_slots + turn % warp_slots);
  };
  const auto send = [&](u32 turn, u32 other_index) {
    const slot_tags tags = sent.at(turn % warp_slots) =
        rig.next_tags(who, call_slots + turn % warp_slots, 2);
    lines(turn).cells[0] = encode(tags.cell(0), {7, 1});
    lines(turn).cells[1] = encode(tags.cell(1), {other_index, 1});
    *lines(turn).head = encode(tags.head, {pack(request_head{array, atomic_op::add, 2}), 0});
  };
  const auto answer = [&](u32 turn, u32 cell) {
    return core_rig::read(lines(turn).answers[cell], sent.at(turn % warp_slots).cell(cell));
  };
  rig.call(who, array, atomic_op::load);
  for (u32 turn = 0; turn < 5 * warp_slots; turn += 3) {
    send(turn + 2, ~0U);
    send(turn + 1, 9);
    REQUIRE(!rig.poll());
    send(turn, 9);
    REQUIRE(rig.arbiter.slots.poll(false));
    for (u32 next = turn; next < turn + 3; ++next) REQUIRE(value_of(answer(next, 0)) == next);
    REQUIRE(code_of(answer(turn + 2, 1)) == errc::out_of_range);
  }
}

TEST_CASE("a request with more cells than its slot, or a warp's with none, fails its sender") {
  core_rig rig;
  const u32 counter = rig.open(counter_spec);
  for (const auto& [slot, cells] :
       {std::pair{1U, lane_cells + 1}, {call_slots, slot_cells + 1}, {call_slots, 0U}}) {
    const u32 who = rig.attach();
    *slot_lines::of(rig.wire(who), slot).head =
        encode(1, {pack(request_head{counter, atomic_op::add, cells}), 0});
    rig.poll();
    CHECK(code_of(rig.call(who, counter, atomic_op::load)) == errc::protocol_error);
  }
}

TEST_CASE("a malformed request fails its sender alone") {
  core_rig rig;
  const u32 counter = rig.open(counter_spec);
  const u32 bystander = rig.attach();
  for (const request_head bad :
       {request_head{counter, atomic_op::add, 33},
        request_head{counter, atomic_op::compare_exchange, 0},
        request_head{counter, range_op::reset, 0}, request_head{no_object, atomic_op::load, 0},
        request_head{~0U, atomic_op::add, 0}}) {
    const u32 who = rig.attach();
    rig.wire(who).calls[1].head = encode(1, {pack(bad), 0});
    rig.poll();
    CHECK(code_of(rig.call(who, counter, atomic_op::add, 1)) == errc::protocol_error);
  }
  CHECK(value_of(rig.call(bystander, counter, atomic_op::load)) == 0);
}

TEST_CASE("no request that follows a fault is served, wherever the poll has got to") {
  core_rig rig;
  const u32 lock = rig.open(mutex_spec);
  const u32 counter = rig.open(counter_spec);
  const u32 doomed = rig.attach();
  const u32 heir = rig.attach();
  rig.call(doomed, lock, lock_op::acquire);
  for (int passes = GENERATE(0, 1, 2); passes != 0; --passes) rig.arbiter.slots.poll(false);

  rig.fault(doomed);
  const u32 cells = GENERATE(0U, 1U);
  const request_head late = GENERATE_COPY(request_head{lock, lock_op::release, cells},
                                          request_head{counter, atomic_op::exchange, cells});
  const slot_tags tags = rig.next_tags(doomed, 0, cells);
  call_slot& slot = rig.wire(doomed).calls[0];
  if (cells != 0) slot.cells[0] = encode(tags.cell(0), {0, 666});
  slot.head = encode(tags.head, {pack(late), 666});
  rig.arbiter.slots.poll(false);
  CHECK(code_of(rig.call(heir, lock, lock_op::acquire)) == errc::owner_died);
  CHECK(value_of(rig.call(heir, counter, atomic_op::load)) == 0);
}

TEST_CASE("a failed participant is refused with a fault, whatever it recorded") {
  core_rig rig;
  const u32 lock = rig.open(mutex_spec);
  const auto refusal_after = [&](errc recorded) {
    const u32 who = rig.attach();
    rig.fault(who, recorded);
    return code_of(rig.call(who, lock, lock_op::acquire));
  };
  CHECK(refusal_after(errc::not_held) == errc::not_held);
  CHECK(refusal_after(errc::full) == errc::out_of_memory);
  CHECK(refusal_after(errc::busy) == errc::protocol_error);
}

}  // namespace usher::detail
