// Park slots and the lock services, a step at a time.
#include <array>
#include <vector>

#include "services/core_rig.hpp"
#include "support/catch.hpp"

namespace usher::detail {

TEST_CASE("a lock goes to its waiters in order of arrival") {
  core_rig rig;
  const u32 lock = rig.open(mutex_spec);
  const std::array who{rig.attach(), rig.attach(), rig.attach(), rig.attach()};
  const std::vector line_up{who[2], who[0], who[3], who[1]};
  for (const u32 next : line_up) {
    rig.park(next, lock, lock_op::acquire);
    rig.poll();
  }
  for (std::size_t turn = 0; turn < line_up.size(); ++turn) {
    for (std::size_t i = 0; i < line_up.size(); ++i) {
      REQUIRE(rig.parked(line_up[i]) == (i <= turn ? errc::ok : errc::retry));
    }
    CHECK(code_of(rig.call(host_channel(0), lock, lock_op::acquire)) == errc::busy);
    CHECK(code_of(rig.call(host_channel(0), lock, lock_op::release)) == errc::not_held);
    REQUIRE(code_of(rig.call(line_up[turn], lock, lock_op::release)) == errc::ok);
  }
}

TEST_CASE("a withdrawal loses no grant, whenever it comes") {
  core_rig rig;
  const u32 object = rig.open(GENERATE(mutex_spec, permit_spec));
  const u32 holder = rig.attach();
  const u32 hasty = rig.attach();
  const u32 patient = rig.attach();
  // Three moments, and enough rounds for each to meet every request number.
  for (u32 round = 0; round < 12; ++round) {
    const bool seen = round % 3 >= 1;
    const bool granted = round % 3 == 2;
    CAPTURE(round);
    REQUIRE(code_of(rig.call(holder, object, lock_op::acquire)) == errc::ok);
    rig.park(hasty, object, lock_op::acquire);
    if (seen) rig.poll();
    if (granted) rig.call(holder, object, lock_op::release, 1);
    REQUIRE(rig.parked(hasty) == (granted ? errc::ok : errc::retry));
    rig.park(hasty, object, slot_op::withdraw);
    rig.park(patient, object, lock_op::acquire);
    rig.poll();
    REQUIRE(rig.parked(hasty) == (granted ? errc::ok : errc::timed_out));
    if (!granted) rig.call(holder, object, lock_op::release, 1);
    REQUIRE(rig.parked(patient) == errc::ok);
    REQUIRE(code_of(rig.call(holder, object, lock_op::acquire)) == errc::busy);
    rig.call(patient, object, lock_op::release, 1);
  }
}

TEST_CASE("a parked request whose second line is late is not served early") {
  core_rig rig;
  const u32 lock = rig.open(mutex_spec);
  const u32 who = rig.attach();
  rig.park(who, lock, lock_op::acquire);
  const line terms = std::exchange(rig.wire(who).parks[0].terms, {});
  CHECK(!rig.poll());
  rig.wire(who).parks[0].terms = terms;
  CHECK(rig.poll());
  CHECK(rig.parked(who) == errc::ok);
}

TEST_CASE("a holder's fault reaches the lock's waiters, with its name") {
  core_rig rig;
  const u32 lock = rig.open(mutex_spec);
  const u32 holder = rig.attach();
  const u32 waiting = rig.attach();
  rig.call(holder, lock, lock_op::acquire);
  rig.park(waiting, lock, lock_op::acquire);
  rig.poll();
  rig.fault(holder);
  rig.poll();
  CHECK(rig.parked(waiting) == errc::owner_died);
  CHECK(rig.call(waiting, lock, lock_op::acquire).value_or(reply{}).extra ==
        make_caller(0, holder));
  CHECK(code_of(rig.call(waiting, lock, lock_op::recover)) == errc::busy);
  rig.arbiter.failures.announce_stopped(make_caller(0, holder));
  CHECK(code_of(rig.call(waiting, lock, lock_op::recover)) == errc::ok);
  CHECK(code_of(rig.call(waiting, lock, lock_op::acquire)) == errc::ok);
}

}  // namespace usher::detail
