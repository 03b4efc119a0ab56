// Parked requests that follow their participant's posts, or have a sequel.
#include "services/core_rig.hpp"
#include "support/catch.hpp"

namespace usher::detail {
namespace {

/// Two parties, and a range whose first round is over.
struct pair_at_range {
  pair_at_range() {
    for (const u32 who : {first, second}) rig.add_member(meeting, who);
    rig.call(first, range, range_op::take, 5);
  }

  void arrive(u32 who, u32 target) {
    rig.park(who, meeting, barrier_op::arrive, {0, identity},
             {.then = {target, range_op::next_round}});
    rig.poll();
  }

  /// The code of the sequel's reply, or `retry` if none has come.
  [[nodiscard]] errc sequel_code(u32 who) const {
    const reply answer = rig.park_answer(who).value_or(reply{});
    return (answer.extra & from_sequel) != 0 ? answer.code : errc::retry;
  }

  u64 progress() { return value_of(rig.call(host_channel(0), range, range_op::progress)); }

  static constexpr u64 identity = u64{7} << 32 | 2;
  core_rig rig;
  u32 first = rig.attach();
  u32 second = rig.attach();
  u32 meeting = rig.open({.kind = "barrier", .size = 2});
  u32 range = rig.open({.kind = "work_range", .size = 5});
};

}  // namespace

TEST_CASE("a sequel is made once for each party, when all have arrived") {
  pair_at_range all;
  for (const u64 is_new_round : {1U, 0U}) {
    const u64 before = all.progress();
    all.arrive(all.first, all.range);
    CHECK(!all.rig.park_answer(all.first));
    CHECK(all.progress() == before);
    all.arrive(all.second, all.range);
    for (const u32 who : {all.first, all.second}) {
      CHECK(all.sequel_code(who) == errc::ok);
      CHECK(value_of(all.rig.park_answer(who)) == is_new_round);
    }
    CHECK(all.progress() == 0);
  }
}

TEST_CASE("a party without a park slot asks by itself, and gets the others' answer") {
  pair_at_range all;
  all.arrive(all.first, all.range);
  REQUIRE(code_of(all.rig.call(all.second, all.meeting, barrier_op::arrive)) == errc::ok);
  CHECK(value_of(all.rig.park_answer(all.first)) == 1);
  all.rig.call(all.first, all.range, range_op::take, 2);
  CHECK(value_of(all.rig.call(all.second, all.range, range_op::next_round, all.identity)) == 1);
  CHECK(all.progress() == 2);
}

TEST_CASE("a reply says which of its two requests failed") {
  pair_at_range all;
  all.arrive(all.first, all.range);
  SECTION("the barrier breaks") {
    all.rig.fault(all.second);
    all.rig.poll();
    CHECK(all.rig.parked(all.first) == errc::peer_failed);
    CHECK(all.sequel_code(all.first) == errc::retry);
    CHECK(all.progress() == 5);
  }
  SECTION("the range was abandoned") {
    all.rig.call(all.second, all.range, range_op::abandon);
    all.arrive(all.second, all.range);
    CHECK(all.sequel_code(all.first) == errc::peer_failed);
    CHECK(all.rig.park_answer(all.first).value_or(reply{}).extra ==
          (from_sequel | make_caller(0, all.second)));
  }
  SECTION("one party's range is gone") {
    all.arrive(all.second, all.range ^ max_objects);  // another serial
    CHECK(all.sequel_code(all.first) == errc::ok);
    CHECK(all.sequel_code(all.second) == errc::stale_ref);
  }
}

TEST_CASE("a plain request in a slot inherits nothing from the last one's sequel") {
  pair_at_range all;
  for (const u32 who : {all.first, all.second}) all.arrive(who, all.range);
  for (const u32 who : {all.first, all.second}) all.rig.park(who, all.meeting, barrier_op::arrive);
  all.rig.poll();
  CHECK(all.rig.parked(all.first) == errc::ok);
  CHECK(all.sequel_code(all.first) == errc::retry);
}

TEST_CASE("an arrival waits for a post that was claimed before it, and for no later one") {
  core_rig rig;
  const u32 who = rig.attach();
  const u32 meeting = rig.open({.kind = "barrier", .size = 1});
  const u32 array = rig.open({.kind = "atomic_array", .type = scalar::uint64, .size = 1});
  u32 claimed = 0;
  // These cross the point at which positions wrap.
  for (int phase = 0; phase < 3; ++phase) {
    for (u32 i = 1; i < ring_lines / 2; ++i) rig.post(who, array, 0, 1);
    claimed += ring_lines / 2;
    rig.park(who, meeting, barrier_op::arrive, {},
             {.follows_posts = true, .ring_end = ring_start + claimed});
    rig.poll();
    rig.poll();
    CHECK(!rig.park_answer(who));
    rig.post(who, array, 0, 1);
    rig.poll();
    CHECK(rig.parked(who) == errc::ok);
    CHECK(rig.wire(who).ring_taken == claimed);
  }

  // The thread that claimed a line fails before it writes it.
  rig.park(who, meeting, barrier_op::arrive, {},
           {.follows_posts = true, .ring_end = ring_start + claimed + 1});
  rig.fault(who);
  rig.poll();
  CHECK(rig.parked(who) == errc::kernel_fault);
}

}  // namespace usher::detail
