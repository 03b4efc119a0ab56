#include "faults/expect.hpp"

namespace test {

void start_endless_waits(rig& rig, stage& stage) {
  stage.lock.lock();
  stage.permits.acquire();
  const script waits{act::lock,  act::guard_as_block,  act::acquire,        act::arrive_as_team,
                     act::drain, act::wait_for_change, act::lock_patiently, act::lock};
  for (std::size_t i = 0; i < waits.size(); ++i) stage.play(rig[i], {waits[i]}, cast::whole_team);
  for (const char* name : {"permits", "meeting", "queue", "value"}) rig.await_waiters(name, 1);
  await("waiters on the lock", [&] {
    const names waiters = rig.state_of("lock").waiters;
    return std::ranges::all_of(std::vector{0U, 1U, 6U, 7U}, [&](unsigned i) {
      return std::ranges::count(waiters, rig[i].name()) != 0;
    });
  });
}

}  // namespace test
