// What counts as progress between machines, and how a stall is reported.
#include <string>
#include <vector>

#include "services/machine_tree.hpp"
#include "support/catch.hpp"

namespace usher::detail {

TEST_CASE("work within a machine counts as progress on machine 0, and polling does not") {
  machine_tree tree{mutex_spec, {0, 1}};
  const u32 word = tree[2].open(counter_spec, "word");
  const u32 local_word = tree[2].open(counter_spec);
  const std::vector<tree_caller> users = tree.join_many(2, 3);
  users[0].park(lock_op::acquire);
  users[1].park(lock_op::acquire);
  const auto changes = [&] {
    tree.carry_all();
    tree[2].arbiter.links.report_progress();
    tree.carry_all();
    return tree[0].changes();
  };
  const u64 before = changes();
  users[2].call(lock_op::acquire);
  tree[2].call(users[2].channel, word, atomic_op::load);
  CHECK(changes() == before);
  users[0].call(lock_op::release);
  CHECK(changes() == before + 1);
  tree[2].call(users[2].channel, local_word, atomic_op::add, 1);
  CHECK(changes() == before + 2);
}

TEST_CASE("adds to an array count as progress on the machine that makes them") {
  machine_tree tree{{.kind = "atomic_array", .type = scalar::uint64, .size = 4}, {0}};
  const u32 machine = GENERATE(0U, 1U);
  const tree_caller adder = tree.join(machine);
  const auto changes_after = [&](u64 amount) {
    const u64 before = tree[machine].changes();
    tree[machine].post(adder.channel, adder.handle, 0, amount);
    tree[machine].poll();
    tree.carry_all();
    return tree[machine].changes() - before;
  };
  CHECK(changes_after(1) == 1);
  CHECK(changes_after(0) == 0);
}

TEST_CASE("a post of two adds reaches the array from any machine") {
  machine_tree tree{{.kind = "atomic_array", .type = scalar::uint64, .size = 4}, {0}};
  const u32 machine = GENERATE(0U, 1U);
  const tree_caller adder = tree.join(machine);
  tree[machine].post(adder.channel, adder.handle, pair_flag, bit_cast<u64>(add_pair{-3, 10, 0}));
  tree[machine].poll();
  tree.carry_all();
  const tree_caller reader = tree.join(0);
  CHECK(value_of(tree[0].call(reader.channel, reader.handle, atomic_op::load)) == 7);
}

TEST_CASE("each machine adds its own lock holders to the report of a stall") {
  machine_tree tree{mutex_spec, {0}};
  tree.join(1).park(lock_op::acquire);
  tree.carry_all();
  const std::string report = std::string(GENERATE(10U, 5000U), '.') + "\n";
  tree[0].shared().abort(errc::stalled, report);
  tree[0].arbiter.links.spread_abort();
  tree.carry_all();
  REQUIRE(tree.state(1).holders == name_list{"cpu"});
  const std::string told = tree[1].shared().abort_text();
  CHECK(told.starts_with(report.substr(0, 2000)));
  CHECK(told.ends_with("\non machine 1\n" + to_string(tree[1].state())));
}

}  // namespace usher::detail
