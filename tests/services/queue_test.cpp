// The queue's service, its pool of tasks and the arena, a step at a time.
#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include "services/queue_rig.hpp"
#include "services/tree_simulation.hpp"
#include "support/arena.hpp"
#include "support/catch.hpp"

namespace usher::detail {
namespace {

constexpr u32 host = max_participants;
constexpr std::array<u32, 1> one_task{7};

std::vector<u32> numbers(u32 first, u32 count) {
  std::vector<u32> all(count);
  std::iota(all.begin(), all.end(), first);
  return all;
}

/// Takes everything, and returns it sorted.
std::vector<u32> take_all(queue_rig& queue) {
  std::vector<u32> all;
  for (std::vector<u32> some; !(some = queue.take(0)).empty();)
    all.insert(all.end(), some.begin(), some.end());
  std::ranges::sort(all);
  return all;
}

}  // namespace

TEST_CASE("carried tasks get their credit as the round opens, before their carrier is answered") {
  constexpr u64 two_parties = 2;
  queue_rig queue;
  queue.ask(host, queue_op::close, first_round);
  REQUIRE(queue.published().phase == queue_phase::finished);
  queue.post(0, queue_post::carry, pack(carried{0, 0, 0}));
  CHECK(queue.ask(host, queue_op::reset, first_round + 1).code == errc::not_finished);
  queue.post(1, queue_post::carry, pack(carried{40, 2, 0}));
  const reply first = queue.ask(0, queue_op::next_round, two_parties);
  CHECK(bit_cast<round_news>(first.value).tasks == 40);
  CHECK(first.extra == 0);
  CHECK(queue.published().phase == queue_phase::running);
  CHECK(queue.ask(1, queue_op::next_round, two_parties).value == first.value);
  CHECK(queue.settle(0, 1) == errc::protocol_error);
  REQUIRE(queue.settle(1, 1) == errc::ok);
  REQUIRE(queue.published().phase == queue_phase::finished);

  SECTION("a carrier that goes between rounds breaks the queue") {
    queue.logic.on_caller_gone(queue.id(1), true, queue.out);
    CHECK(queue.published().phase == queue_phase::broken);
  }
  SECTION("so does one that an exception leaves") {
    queue.ask(1, queue_op::abandon);
    CHECK(queue.published().phase == queue_phase::broken);
  }
  SECTION("a reset that was aimed before a round opened is not taken for done") {
    CHECK(queue.ask(host, queue_op::reset, first_round + 1).code == errc::not_finished);
  }
  SECTION("a cancel drops what is announced before it and after it") {
    queue.post(0, queue_post::carry, pack(carried{3, 1, 0}));
    queue.ask(host, queue_op::cancel, first_round);
    queue.post(1, queue_post::carry, pack(carried{5, 1, 0}));
    const reply answer = queue.ask(0, queue_op::next_round, two_parties);
    CHECK(bit_cast<round_news>(answer.value).tasks == 0);
    CHECK(answer.extra == round_flag::was_cancelled);
    queue.logic.on_caller_gone(queue.id(1), true, queue.out);
    CHECK(queue.published().phase == queue_phase::finished);
  }
}

TEST_CASE("a round of many tasks goes out without crumbs, and one of few in small shares") {
  const auto [count, least] = GENERATE(table<u32, u32>({{1000, 32}, {7, 1}}));
  queue_rig queue;
  queue.push(host, numbers(0, count), sender::host, 0, next_round_only);
  queue.ask(host, queue_op::close, first_round);
  REQUIRE(queue.ask(host, queue_op::reset, first_round + 1).code == errc::ok);
  std::vector<std::size_t> shares;
  while (const std::size_t taken = queue.take(0, first_round + 1).size()) shares.push_back(taken);
  CHECK(std::accumulate(shares.begin(), shares.end(), std::size_t{0}) == count);
  REQUIRE(shares.size() > 2);
  CHECK(*std::min_element(shares.begin(), shares.end() - 1) >= least);
  CHECK(shares.back() <= least);
}

TEST_CASE("a queue finishes only when it is closed and every credit is back") {
  queue_rig queue;
  queue.push(host, one_task, sender::host);
  CHECK(queue.take(0) == std::vector<u32>{7});
  CHECK(queue.push(1, one_task, sender::worker) == errc::protocol_error);
  CHECK(queue.push(0, one_task, sender::worker) == errc::ok);
  queue.ask(host, queue_op::close, first_round);
  CHECK(queue.push(host, one_task, sender::host) == errc::closed);
  CHECK(queue.take(0).size() == 1);
  CHECK(queue.settle(0, 3) == errc::protocol_error);
  CHECK(queue.settle(0, 1) == errc::ok);
  CHECK(queue.published().phase == queue_phase::running);
  CHECK(queue.ask(host, queue_op::reset, first_round + 1).code == errc::not_finished);
  CHECK(queue.settle(0, 1) == errc::ok);
  CHECK(queue.published().phase == queue_phase::finished);

  // What was meant for the old round does nothing to the new one.
  CHECK(queue.ask(host, queue_op::reset, first_round + 1).code == errc::ok);
  queue.ask(host, queue_op::close, first_round);
  CHECK(queue.push(host, one_task, sender::host) == errc::ok);
  CHECK(queue.take(0, first_round).empty());
  CHECK(queue.take(0, first_round + 1).size() == 1);
}

TEST_CASE("an open producer, and a chunk that is being filled, each hold the round open") {
  queue_rig queue;
  const auto token = static_cast<u32>(queue.ask(host, queue_op::open_producer).value);
  queue.ask(host, queue_op::close, first_round);
  CHECK(queue.published().phase != queue_phase::finished);
  const reply chunk = queue.ask(1, queue_op::reserve,
                                pack(reservation{1, anywhere, sender::producer, false, token}));
  queue.ask(host, queue_op::close_producer, token);
  CHECK(queue.published().phase == queue_phase::running);
  CHECK(queue.push(1, one_task, sender::producer, token) == errc::closed);
  queue.post(1, queue_post::submit, chunk.value);
  CHECK(queue.take(0).size() == 1);
  queue.settle(0, 1);
  CHECK(queue.published().phase == queue_phase::finished);
}

TEST_CASE("a queue breaks if a participant takes tasks with it, and only then") {
  queue_rig queue;
  queue.push(host, one_task, sender::host);
  queue.take(0);
  queue.logic.on_caller_gone(queue.id(1), true, queue.out);
  CHECK(queue.published().phase == queue_phase::running);
  queue.logic.on_caller_gone(queue.id(0), true, queue.out);
  CHECK(queue.published().phase == queue_phase::broken);
  CHECK(queue.published().culprit == queue.id(0));
}

TEST_CASE("a task for a participant that fails while it is being written breaks the queue") {
  queue_rig queue;
  const reply chunk =
      queue.ask(host, queue_op::reserve, pack(reservation{1, 3, sender::host, false, 0}));
  queue.logic.on_caller_gone(queue.id(3), true, queue.out);
  queue.post(host, queue_post::submit, chunk.value);
  CHECK(queue.published().phase == queue_phase::broken);
}

TEST_CASE("only a hand-back may overdraw the capacity") {
  queue_rig queue{0, {}, 2};
  queue.push(host, one_task, sender::host);
  queue.take(0);
  CHECK(queue.push(0, numbers(0, 2), sender::worker) == errc::ok);
  CHECK(queue.push(0, one_task, sender::worker) == errc::full);
  CHECK(queue.push(0, numbers(2, 5), sender::hand_back) == errc::ok);
  CHECK(take_all(queue) == numbers(0, 7));
}

TEST_CASE("what was handed back takes nobody's room, and leaves none behind") {
  const sender from = GENERATE(sender::worker, sender::host);
  const u32 who = from == sender::host ? host : 0;
  queue_rig queue{0, {}, 2};
  const auto check_room_for_two = [&] {
    CHECK(queue.push(who, numbers(0, 2), from) == errc::ok);
    CHECK(queue.push(who, one_task, from) == errc::full);
  };
  queue.push(host, one_task, sender::host);
  queue.take(0);
  REQUIRE(queue.push(0, numbers(0, 5), sender::hand_back) == errc::ok);

  SECTION("while it is in the pool") { check_room_for_two(); }
  SECTION("once it has been taken, though other tasks are left") {
    REQUIRE(queue.push(who, one_task, from, 0, next_round_only) == errc::ok);
    REQUIRE(take_all(queue).size() == 5);
    CHECK(queue.push(who, one_task, from) == errc::ok);
    CHECK(queue.push(who, one_task, from) == errc::full);
  }
  SECTION("when a consumer takes some, keeps one and gives the rest back") {
    const delivery got = unpack_delivery(
        queue.ask(0, queue_op::take, pack(take_request{first_round, 64, 64})).value);
    REQUIRE(got.count > 1);
    queue.post(0, queue_post::give_back, got.chunk);
    check_room_for_two();
  }
  SECTION("once a cancel has dropped it") {
    queue.ask(host, queue_op::cancel, first_round);
    queue.settle(0, 1);
    REQUIRE(queue.ask(host, queue_op::reset, first_round + 1).code == errc::ok);
    queue.push(host, one_task, sender::host);
    queue.take(0, first_round + 1);
    check_room_for_two();
  }
}

TEST_CASE("tasks survive being moved out of their chunks") {
  queue_rig queue;
  std::mt19937 random{1};
  u32 pushed = 0;
  for (int parcel = 0; parcel < 60; ++parcel) {
    const auto count =
        static_cast<u32>(1 + random() % (parcel % 2 == 0 ? chunk_bytes / sizeof(u32) : 20));
    REQUIRE(queue.push(host, numbers(pushed, count), sender::host) == errc::ok);
    pushed += count;
  }
  CHECK(take_all(queue) == numbers(0, pushed));
}

TEST_CASE("the pool merges small parcels, and evicts only for a sender that will not wait") {
  std::vector<char> chunks(std::size_t{2} * chunk_bytes);
  task_pool pool{chunks.data(), 2, 4};
  const caller_id me = make_caller(0, 0);
  const auto send = [&](u32 count, bool patient) {
    const std::optional<u32> chunk =
        pool.reserve(me, {count, anywhere, sender::worker, patient, 0});
    return chunk && !pool.submit(me + 1, *chunk) && pool.submit(me, *chunk);
  };
  for (int i = 0; i < 100; ++i) REQUIRE(send(1, true));
  CHECK(pool.stock() == 1);
  CHECK(send(1000, true));
  CHECK(!send(1000, true));
  CHECK(send(1000, false));
  CHECK(pool.queued() == 2100);
  CHECK(pool.clear() != nullptr);
  CHECK(pool.is_empty());
}

TEST_CASE("a queue that breaks on one machine is broken on its neighbour") {
  queue_rig root;
  queue_rig leaf{1, 0};
  const auto carry = [](queue_rig& from, u32 number, queue_rig& to) {
    for (letter& sent : std::exchange(from.out.letters, {})) {
      sent.peer = number;
      to.logic.receive(sent, to.out);
    }
  };
  root.logic.on_child_opened(1, root.out);
  carry(root, 0, leaf);
  queue_rig& unlucky = GENERATE(true, false) ? root : leaf;
  unlucky.logic.add_member(unlucky.id(host), unlucky.out);
  unlucky.logic.on_caller_gone(unlucky.id(host), true, unlucky.out);
  carry(root, 0, leaf);
  carry(leaf, 1, root);
  CHECK(root.published().phase == queue_phase::broken);
  CHECK(leaf.published().phase == queue_phase::broken);
}

TEST_CASE(
    "on a tree of machines with delayed letters, each task runs once and no round ends early") {
  u64 tasks = 0;
  u64 up = 0;
  u64 down = 0;
  for (u32 seed = 0; seed < 400; ++seed) {
    CAPTURE(seed);
    tree_simulation machines{seed};
    REQUIRE_NOTHROW(machines.run());
    tasks += machines.tasks_run;
    up += machines.parcels_up;
    down += machines.parcels_down;
  }
  // The schedules must have moved work both ways to mean anything.
  CHECK(tasks > 100'000);
  CHECK(up > 1000);
  CHECK(down > 1000);
}

TEST_CASE("the arena's ranges never overlap, and merge when they come back") {
  constexpr u64 first = 4096;
  constexpr u64 bytes = 1 << 20;
  arena heap{first, bytes};
  std::mt19937 random{2};
  std::map<u64, u64> taken;
  int refusals = 0;
  for (int step = 0; step < 5000; ++step) {
    if (!taken.empty() && random() % 5 < 2) {
      const auto victim = std::next(taken.begin(), static_cast<long>(random() % taken.size()));
      heap.release(victim->first, victim->second);
      taken.erase(victim);
      continue;
    }
    const u64 length = 1 + random() % (step % 8 == 0 ? 200'000 : 5000);
    const std::optional<u64> offset = heap.allocate(length);
    if (!offset) {
      REQUIRE(heap.largest_gap() < length);
      ++refusals;
      continue;
    }
    const auto [place, fresh] = taken.emplace(*offset, length);
    REQUIRE((fresh && *offset % arena_alignment == 0));
    REQUIRE(*offset >=
            (place == taken.begin() ? first : std::prev(place)->first + std::prev(place)->second));
    REQUIRE(*offset + length <=
            (std::next(place) == taken.end() ? first + bytes : std::next(place)->first));
  }
  CHECK(refusals > 0);
  for (const auto& [offset, length] : taken) heap.release(offset, length);
  CHECK(!heap.allocate(~u64{0}));
  CHECK(heap.allocate(bytes) == first);
}

}  // namespace usher::detail
