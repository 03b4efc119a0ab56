// How a barrier's arrivals cross between machines, a letter at a time.
#include <array>
#include <vector>

#include <usher/detail/mailbox_protocol.hpp>

#include "services/machine_tree.hpp"
#include "support/catch.hpp"

namespace usher::detail {
namespace {

constexpr object_spec barrier_of(u64 parties) { return {.kind = "barrier", .size = parties}; }

}  // namespace

TEST_CASE("a party that asks after its phase gets that phase's sum, however many have passed") {
  machine_tree tree{barrier_of(2), {0}};
  const std::vector<tree_caller> parties = tree.join_many(GENERATE(0U, 1U), 6);
  for (u64 i = 0; i < parties.size(); ++i) parties[i].call(barrier_op::arrive, {sum_of_u64, i});
  tree.carry_all();
  std::vector<u64> sums;
  for (const tree_caller& one : parties) {
    const reply first = one.answer().value_or(reply{errc::retry});
    sums.push_back(
        value_of(first.code == errc::busy ? one.call(barrier_op::await, {0, first.value}) : first));
  }
  CHECK(sums == std::vector<u64>{1, 1, 5, 5, 9, 9});
}

TEST_CASE("an arrival that is one too many waits for the next phase, and counts once") {
  machine_tree tree{barrier_of(2), {0}};
  const std::vector<tree_caller> parties = tree.join_many(1, 4);
  for (u64 i = 0; i < 3; ++i) parties[i].park(barrier_op::arrive, {sum_of_u64, 1U << i});
  tree.carry_all();
  CHECK(value_of(parties[1].parked()) == 3);
  CHECK(!parties[2].parked());
  parties[3].park(barrier_op::arrive, {sum_of_u64, 8});
  tree.carry_all();
  CHECK(value_of(parties[2].parked()) == 12);
}

TEST_CASE("nobody can take the result of another's arrival") {
  machine_tree tree{barrier_of(2), {}};
  const std::vector<tree_caller> parties = tree.join_many(0, 3);
  const operands number{0, parties[0].call(barrier_op::arrive).value_or(reply{}).value};
  parties[2].park(barrier_op::await, number);
  CHECK(code_of(parties[2].parked()) == errc::mismatch);
  parties[1].call(barrier_op::arrive);
  CHECK(code_of(parties[2].call(barrier_op::await, number)) == errc::mismatch);
  CHECK(code_of(parties[0].call(barrier_op::await, number)) == errc::ok);
}

TEST_CASE("a mailbox shows a party's failure on its own machine before any letter has gone") {
  machine_tree tree{{.kind = "mailbox", .element_bytes = 4, .size = 2, .pinned_bytes = 4096}, {0}};
  const tree_caller party = tree.join(1);
  REQUIRE(code_of(tree[1].call_with(host_channel(0), party.handle, mailbox_op::take_part,
                                    {0, party.channel})) == errc::ok);
  tree.carry_all();
  const auto* status = reinterpret_cast<const u64*>(
      tree[1].shared().base() + tree[1].arbiter.objects.find(party.handle)->pinned_offset);
  CHECK(*status == 0);
  party.fail();
  CHECK(unpack_failure(*status).code == errc::peer_failed);
}

TEST_CASE("a machine that opens a broken barrier learns that it is broken") {
  machine_tree tree{counter_spec, {0}};
  const u32 gate = tree[0].open(barrier_of(9), "gate");
  tree[0].call_with(host_channel(0), gate, barrier_op::arrive, {});
  tree[0].call_with(host_channel(0), gate, barrier_op::arrive, {sum_of_u64, 1});
  const u32 late = tree[1].open(barrier_of(9), "gate");
  tree.carry_all();
  CHECK(code_of(tree[1].call(host_channel(0), late, barrier_op::arrive)) == errc::mismatch);
}

TEST_CASE("a machine's arrivals travel in batches, and one letter lets them all go") {
  machine_tree tree{barrier_of(9), {0}};
  const tree_caller last = tree.join(0);
  const std::vector<tree_caller> parties = tree.join_many(1, 8);
  for (const tree_caller& one : parties) one.park(barrier_op::arrive, {sum_of_u64, 10});
  CHECK(tree.carry_all() == 4);
  CHECK(tree.state(0).waiters.size() == 8);
  CHECK(tree.state(0).depth == 1);
  CHECK(tree.is_stuck(0));
  CHECK(!tree.is_stuck(1));

  CHECK(value_of(last.call(barrier_op::arrive, {sum_of_u64, 1})) == 81);
  CHECK(tree.carry_all() == 1);
  for (const tree_caller& one : parties) CHECK(value_of(one.parked()) == 81);
  CHECK(!tree.is_stuck(0));
}

TEST_CASE("a broken barrier fails every machine's parties") {
  machine_tree tree{barrier_of(9), {0, 1, 0}};
  const std::array waiters{tree.join(0), tree.join(1), tree.join(2)};
  const tree_caller late = tree.join(3);
  const tree_caller culprit = tree.join(2);
  for (const tree_caller& one : waiters) one.park(barrier_op::arrive);
  const errc cause = GENERATE(errc::mismatch, errc::peer_failed);
  if (cause == errc::mismatch) {
    culprit.park(barrier_op::arrive, {sum_of_u64, 1});
  } else {
    culprit.fail();
  }
  tree.carry_all();
  for (const tree_caller& one : waiters) CHECK(code_of(one.parked()) == cause);
  CHECK(code_of(late.call(barrier_op::arrive)) == cause);
  CHECK(!tree.is_stuck(0));
}

}  // namespace usher::detail
