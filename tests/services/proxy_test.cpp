// What crosses between machines for atomics, locks and barriers, a letter at a time.
#include <array>
#include <string>
#include <vector>

#include "services/machine_tree.hpp"
#include "services/scalar.hpp"
#include "support/catch.hpp"

namespace usher::detail {
namespace {

using name_list = std::vector<std::string>;

constexpr object_spec shared_word{.kind = object_kind::atomic, .type = scalar::uint64};
constexpr object_spec shared_lock{.kind = object_kind::mutex};
constexpr object_spec shared_permit{.kind = object_kind::counting_semaphore, .initial = 1};

constexpr object_spec barrier_of(u64 parties) {
  return {.kind = object_kind::barrier, .size = parties};
}

/// Each caller on machine 1 asks before any letter moves. Returns what each is told.
std::vector<u64> ask_together(const object_spec& spec, op code, const std::vector<operands>& asks,
                              unsigned letters) {
  machine_tree tree{spec, {0}};
  const std::vector<tree_caller> callers = tree.join_many(1, static_cast<u32>(asks.size()));
  for (std::size_t i = 0; i < asks.size(); ++i) CHECK(!callers[i].call(code, asks[i]));
  CHECK(tree.carry_all() == letters);
  std::vector<u64> told;
  told.reserve(callers.size());
  for (const tree_caller& one : callers) told.push_back(value_of(one.answer()));
  return told;
}

}  // namespace

TEST_CASE("updates that meet on a machine travel as one letter") {
  // The first goes at once, and the others gather while it is away.
  const std::vector<operands> asks{{0, 12}, {0, 6}, {0, 20}, {0, 5}, {0, 1}};
  object_spec spec = shared_word;
  spec.initial = 14;
  const auto told = [&](op code) { return ask_together(spec, code, asks, 4); };
  CHECK(told(op::load) == std::vector<u64>{14, 14, 14, 14, 14});
  CHECK(told(op::exchange) == std::vector<u64>{14, 12, 6, 20, 5});
  CHECK(told(op::add) == std::vector<u64>{14, 26, 32, 52, 57});
  CHECK(told(op::min) == std::vector<u64>{14, 12, 6, 6, 5});
  CHECK(told(op::max) == std::vector<u64>{14, 14, 14, 20, 20});
  CHECK(told(op::bit_and) == std::vector<u64>{14, 12, 4, 4, 4});
  CHECK(told(op::bit_or) == std::vector<u64>{14, 14, 14, 30, 31});
  CHECK(told(op::bit_xor) == std::vector<u64>{14, 2, 4, 16, 21});
}

TEST_CASE("each batch of adds sees what other machines did before it") {
  machine_tree tree{shared_word, {0}};
  const tree_caller other = tree.join(0);
  const std::vector<tree_caller> callers = tree.join_many(1, 4);
  for (u64 i = 0; i < 4; ++i) CHECK(!callers[i].call(op::add, {0, i + 1}));
  for (int batch = 0; batch < 2; ++batch) {
    CHECK(tree.up(1) == 1);
    other.call(op::add, {0, 100});
    CHECK(tree.down(1) == 1);
  }
  CHECK(tree.up(1) == 0);
  const std::array<u64, 4> expected{0, 101, 103, 106};
  for (std::size_t i = 0; i < 4; ++i) CHECK(value_of(callers[i].answer()) == expected.at(i));
}

TEST_CASE("a batch between machines counts in the object's own type") {
  const auto adds = [](scalar type, u64 amount) {
    return ask_together({.kind = object_kind::atomic, .type = type}, op::add,
                        std::vector<operands>(4, {0, amount}), 4);
  };
  CHECK(adds(scalar::int32, to_bits(-1)) ==
        std::vector{to_bits(0), to_bits(-1), to_bits(-2), to_bits(-3)});
  CHECK(adds(scalar::float32, to_bits(0.5F)) ==
        std::vector{to_bits(0.F), to_bits(0.5F), to_bits(1.F), to_bits(1.5F)});
}

TEST_CASE("an array's elements are combined each by itself") {
  const object_spec array{.kind = object_kind::atomic_array, .type = scalar::uint64, .size = 8};
  CHECK(ask_together(array, op::add, {{3, 1}, {7, 10}, {3, 2}, {7, 20}, {3, 4}, {7, 40}}, 8) ==
        std::vector<u64>{0, 0, 1, 10, 3, 30});
}

TEST_CASE("of the compare-exchanges that meet on a machine, one travels") {
  // The second turns 1 into 2. The others lose with it.
  CHECK(ask_together(shared_word, op::compare_exchange,
                     {{0, 0, 1}, {0, 1, 2}, {0, 1, 3}, {0, 9, 4}},
                     4) == std::vector<u64>{0, 1, 2, 2});
  // The second loses, so the third, which expects what is there, needs a trip of its own.
  CHECK(ask_together(shared_word, op::compare_exchange, {{0, 0, 1}, {0, 9, 2}, {0, 1, 3}}, 6) ==
        std::vector<u64>{0, 1, 1});
}

TEST_CASE("a batch of a range's chunks cannot wrap round") {
  constexpr u64 end = u64{1} << 63;
  CHECK(ask_together({.kind = object_kind::work_range, .size = end}, op::add,
                     {{0, 1}, {0, end}, {0, end}, {0, 1}}, 4) == std::vector<u64>{0, 1, end, end});
}

TEST_CASE("one grant serves a machine's waiters, and then the next machine has its turn") {
  machine_tree tree{shared_lock, {0, 0}};
  const std::vector<tree_caller> near = tree.join_many(1, 4);
  const tree_caller far = tree.join(2);
  for (const tree_caller& one : near) one.park(op::acquire);
  far.park(op::acquire);
  CHECK(tree.carry_all() == 3);
  CHECK(tree.state(0).holders == name_list{"m1"});
  CHECK(tree.state(0).waiters == name_list{"m2"});
  CHECK(!tree.is_stuck(1));

  for (const tree_caller& one : near) {
    REQUIRE(code_of(one.parked()) == errc::ok);
    CHECK(tree.carry_all() == 0);
    CHECK(code_of(far.call(op::release)) == errc::not_held);
    one.call(op::release);
    if (one.answer()) one.park(op::acquire);  // too late for this turn
  }
  CHECK(!near.back().answer());
  tree.carry_all();
  CHECK(code_of(near.back().answer()) == errc::ok);
  CHECK(code_of(far.parked()) == errc::ok);
  CHECK(!near.front().parked());
}

TEST_CASE("tries that meet on a machine travel as one letter") {
  machine_tree tree{shared_lock, {0}};
  const tree_caller owner = tree.join(0);
  const std::vector<tree_caller> hopeful = tree.join_many(1, 5);
  owner.call(op::acquire);
  for (const tree_caller& one : hopeful) one.call(op::acquire);
  CHECK(tree.carry_all() == 4);
  for (const tree_caller& one : hopeful) CHECK(code_of(one.answer()) == errc::busy);

  // A refusal that is on its way does not speak for a caller who came after the lock was free.
  hopeful[0].call(op::acquire);
  tree.up(1);
  owner.call(op::release);
  hopeful[1].call(op::acquire);
  tree.carry_all();
  CHECK(code_of(hopeful[0].answer()) == errc::busy);
  CHECK(code_of(hopeful[1].answer()) == errc::ok);
}

TEST_CASE("a machine leaves a lock's line with its last waiter") {
  machine_tree tree{shared_lock, {0, 1}};
  tree.join(0).call(op::acquire);
  const std::vector<tree_caller> waiters = tree.join_many(2, 2);
  for (const tree_caller& one : waiters) one.park(op::acquire);
  for (const tree_caller& one : waiters) {
    tree.carry_all();
    CHECK(tree.state(0).waiters == name_list{"m1"});
    one.park(op::withdraw);
  }
  tree.carry_all();
  CHECK(tree.state(0).waiters.empty());
}

TEST_CASE("a grant that crosses its withdrawal between machines is given back") {
  machine_tree tree{GENERATE(shared_lock, shared_permit), {0}};
  const tree_caller other = tree.join(0);
  const tree_caller hasty = tree.join(1);
  hasty.park(op::acquire);
  tree.up(1);
  hasty.park(op::withdraw);
  tree.up(1);
  CHECK(code_of(other.call(op::acquire)) == errc::busy);
  tree.down(1);
  tree.up(1);
  CHECK(code_of(other.call(op::acquire)) == errc::ok);
}

TEST_CASE("a grant on its way to a participant that has failed is given back") {
  machine_tree tree{shared_lock, {0}};
  const tree_caller other = tree.join(0);
  const tree_caller doomed = tree.join(1);
  if (GENERATE(true, false)) {
    doomed.call(op::acquire);
  } else {
    doomed.park(op::acquire);
  }
  doomed.fail();
  tree.carry_all();
  CHECK(tree.state(1).holders.empty());
  CHECK(code_of(other.call(op::acquire)) == errc::ok);
}

TEST_CASE("a holder's death is told to every machine, with its name, until one recovers") {
  machine_tree tree{shared_lock, {0, 1}};
  const tree_caller doomed = tree.join(2);
  const std::array waiters{tree.join(0), tree.join(1), tree.join(2)};
  doomed.park(op::acquire);
  for (const tree_caller& one : waiters) {
    tree.carry_all();
    one.park(op::acquire);
  }
  doomed.fail();
  tree.carry_all();
  for (const tree_caller& one : waiters) {
    CHECK(code_of(one.parked()) == errc::owner_died);
    CHECK(one.parked().value_or(reply{}).extra == doomed.id());
  }

  // The news of the death that is on its way does not reach a caller who came after the recovery.
  const tree_caller later = tree.join(1);
  waiters[1].park(op::acquire);
  tree.up(1);
  waiters[0].call(op::recover);
  later.park(op::acquire);
  tree.carry_all();
  CHECK(code_of(waiters[1].parked()) == errc::owner_died);
  CHECK(code_of(later.parked()) == errc::ok);
}

TEST_CASE("a dead holder's write that was kept for a batch lands before its lock is recovered") {
  machine_tree tree{shared_lock, {0, 1}};
  std::array<u32, 3> word{};
  for (u32 machine = 0; machine < 3; ++machine) {
    word.at(machine) = tree[machine].open(shared_word, "word");
  }
  const tree_caller heir = tree.join(0);
  const tree_caller doomed = tree.join(2);
  doomed.park(op::acquire);
  tree.carry_all();

  // The holder's request is kept on its own machine, or on the one above. The others' fail to swap,
  // so that a compare-exchange which shares a batch with one is left undecided.
  const op code = GENERATE(op::exchange, op::compare_exchange);
  const u32 crowded = GENERATE(1U, 2U);
  for (const tree_caller& other : tree.join_many(crowded, 2)) {
    tree[crowded].call_with(other.channel, word.at(crowded), code, {0, 1, 1});
  }
  const operands write = code == op::exchange ? operands{0, 666} : operands{0, 0, 666};
  tree[2].call_with(doomed.channel, word[2], code, write);
  tree.up(2);
  if (GENERATE(false, true)) {
    tree.up(1);
    tree.down(1);
    tree.down(2);
  }
  doomed.fail();
  tree.up(2);
  tree.up(1);
  REQUIRE(code_of(heir.call(op::acquire)) == errc::owner_died);
  CHECK(value_of(tree[0].call(heir.channel, word[0], op::exchange, 0)) == 666);
  tree.carry_all();
  CHECK(value_of(tree[0].call(heir.channel, word[0], op::load)) == 0);
}

TEST_CASE("the unlock of a thread that gave up on a write does not overtake that write") {
  machine_tree tree{shared_lock, {0}};
  const std::array word{tree[0].open(shared_word, "word"), tree[1].open(shared_word, "word")};
  const tree_caller heir = tree.join(0);
  const tree_caller other = tree.join(1);
  const tree_caller doomed = tree.join(1);
  // A CPU participant's thread may use owners as well as refs.
  const u32 holder = GENERATE(false, true) ? host_channel(0) : doomed.channel;
  const u32 writer = GENERATE(false, true) ? host_channel(0) : doomed.channel;
  tree[1].park(holder, doomed.handle, op::acquire);
  tree[1].poll();
  tree.carry_all();
  tree[1].call_with(other.channel, word[1], op::exchange, {0, 1});
  tree[1].call_with(writer, word[1], op::exchange, {0, 666});  // kept for the next batch

  // Each quick pass looks for the fault of one channel, in turn.
  for (int passes = GENERATE(0, 1, 2); passes != 0; --passes) tree[1].arbiter.slots().poll(false);
  tree[1].fault(writer);
  tree[1].park(holder, doomed.handle, GENERATE(op::release, op::abandon));
  tree[1].arbiter.slots().poll(false);
  tree.up(1);
  REQUIRE(code_of(heir.call(op::acquire)) != errc::busy);
  CHECK(value_of(tree[0].call(heir.channel, word[0], op::exchange, 0)) == 666);
  tree[1].poll();
  tree.carry_all();
  CHECK(value_of(tree[0].call(heir.channel, word[0], op::load)) == 0);
}

TEST_CASE("work within a machine counts as progress on machine 0, and polling does not") {
  machine_tree tree{shared_lock, {0, 1}};
  const u32 word = tree[2].open(shared_word, "word");
  const u32 local_word = tree[2].open(shared_word);
  const std::vector<tree_caller> users = tree.join_many(2, 3);
  users[0].park(op::acquire);
  users[1].park(op::acquire);
  const auto changes = [&] {
    tree.carry_all();
    tree[2].arbiter.report_progress();
    tree.carry_all();
    return tree[0].arbiter.changes();
  };
  const u64 before = changes();
  users[2].call(op::acquire);
  tree[2].call(users[2].channel, word, op::load);
  CHECK(changes() == before);
  users[0].call(op::release);
  CHECK(changes() == before + 1);
  tree[2].call(users[2].channel, local_word, op::add, 1);
  CHECK(changes() == before + 2);
}

TEST_CASE("adds to an array count as progress on the machine that makes them") {
  machine_tree tree{{.kind = object_kind::atomic_array, .type = scalar::uint64, .size = 4}, {0}};
  const u32 machine = GENERATE(0U, 1U);
  const tree_caller adder = tree.join(machine);
  const auto changes_after = [&](u64 amount) {
    const u64 before = tree[machine].arbiter.changes();
    tree[machine].post(adder.channel, adder.handle, 0, amount);
    tree[machine].poll();
    tree.carry_all();
    return tree[machine].arbiter.changes() - before;
  };
  CHECK(changes_after(1) == 1);
  CHECK(changes_after(0) == 0);
}

TEST_CASE("each machine adds its own lock holders to the report of a stall") {
  machine_tree tree{shared_lock, {0}};
  tree.join(1).park(op::acquire);
  tree.carry_all();
  const std::string report = std::string(GENERATE(10U, 5000U), '.') + "\n";
  tree[0].shared().abort(errc::stalled, report);
  tree[0].arbiter.spread_abort();
  tree.carry_all();
  REQUIRE(tree.state(1).holders == name_list{"cpu"});
  const std::string told = tree[1].shared().abort_text();
  CHECK(told.starts_with(report.substr(0, 2000)));
  CHECK(told.ends_with("\non machine 1\n" + to_string(tree[1].arbiter.take_snapshot())));
}

TEST_CASE("a party that asks after its phase gets that phase's sum, however many have passed") {
  machine_tree tree{barrier_of(2), {0}};
  const std::vector<tree_caller> parties = tree.join_many(GENERATE(0U, 1U), 6);
  for (u64 i = 0; i < parties.size(); ++i) parties[i].call(op::arrive, {sum_of_u64, i});
  tree.carry_all();
  std::vector<u64> sums;
  for (const tree_caller& one : parties) {
    const reply first = one.answer().value_or(reply{errc::retry});
    sums.push_back(
        value_of(first.code == errc::busy ? one.call(op::await, {0, first.value}) : first));
  }
  CHECK(sums == std::vector<u64>{1, 1, 5, 5, 9, 9});
}

TEST_CASE("an arrival that is one too many waits for the next phase, and counts once") {
  machine_tree tree{barrier_of(2), {0}};
  const std::vector<tree_caller> parties = tree.join_many(1, 4);
  for (u64 i = 0; i < 3; ++i) parties[i].park(op::arrive, {sum_of_u64, 1U << i});
  tree.carry_all();
  CHECK(value_of(parties[1].parked()) == 3);
  CHECK(!parties[2].parked());
  parties[3].park(op::arrive, {sum_of_u64, 8});
  tree.carry_all();
  CHECK(value_of(parties[2].parked()) == 12);
}

TEST_CASE("nobody can take the result of another's arrival") {
  machine_tree tree{barrier_of(2), {}};
  const std::vector<tree_caller> parties = tree.join_many(0, 3);
  const operands number{0, parties[0].call(op::arrive).value_or(reply{}).value};
  parties[2].park(op::await, number);
  CHECK(code_of(parties[2].parked()) == errc::mismatch);
  parties[1].call(op::arrive);
  CHECK(code_of(parties[2].call(op::await, number)) == errc::mismatch);
  CHECK(code_of(parties[0].call(op::await, number)) == errc::ok);
}

TEST_CASE("a machine that opens a broken barrier learns that it is broken") {
  machine_tree tree{shared_word, {0}};
  const u32 gate = tree[0].open(barrier_of(9), "gate");
  tree[0].call_with(host_channel(0), gate, op::arrive, {});
  tree[0].call_with(host_channel(0), gate, op::arrive, {sum_of_u64, 1});
  const u32 late = tree[1].open(barrier_of(9), "gate");
  tree.carry_all();
  CHECK(code_of(tree[1].call(host_channel(0), late, op::arrive)) == errc::mismatch);
}

TEST_CASE("a machine's arrivals travel in batches, and one letter lets them all go") {
  machine_tree tree{barrier_of(9), {0}};
  const tree_caller last = tree.join(0);
  const std::vector<tree_caller> parties = tree.join_many(1, 8);
  for (const tree_caller& one : parties) one.park(op::arrive, {sum_of_u64, 10});
  CHECK(tree.carry_all() == 4);
  CHECK(tree.state(0).waiters.size() == 8);
  CHECK(tree.state(0).depth == 1);
  CHECK(tree.is_stuck(0));
  CHECK(!tree.is_stuck(1));

  CHECK(value_of(last.call(op::arrive, {sum_of_u64, 1})) == 81);
  CHECK(tree.carry_all() == 1);
  for (const tree_caller& one : parties) CHECK(value_of(one.parked()) == 81);
  CHECK(!tree.is_stuck(0));
}

TEST_CASE("a broken barrier fails every machine's parties") {
  machine_tree tree{barrier_of(9), {0, 1, 0}};
  const std::array waiters{tree.join(0), tree.join(1), tree.join(2)};
  const tree_caller late = tree.join(3);
  const tree_caller culprit = tree.join(2);
  for (const tree_caller& one : waiters) one.park(op::arrive);
  const errc cause = GENERATE(errc::mismatch, errc::peer_failed);
  if (cause == errc::mismatch) {
    culprit.park(op::arrive, {sum_of_u64, 1});
  } else {
    culprit.fail();
  }
  tree.carry_all();
  for (const tree_caller& one : waiters) CHECK(code_of(one.parked()) == cause);
  CHECK(code_of(late.call(op::arrive)) == cause);
  CHECK(!tree.is_stuck(0));
}

}  // namespace usher::detail
