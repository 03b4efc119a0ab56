#include "primitives/sync_kernels.hpp"
#include "support/checks.hpp"
#include "support/stage.hpp"

namespace test {
namespace {

TEST_CASE("no more threads hold permits than there are, and none is lost to a timeout") {
  rig rig;
  const u64 count = GENERATE(1U, 3U);
  const usher::counting_semaphore permits{rig.arbiter, count, "permits"};
  const usher::atomic<u64> inside{rig.arbiter};
  const usher::atomic<u64> most{rig.arbiter};
  constexpr u64 on_host = 200;
  u64 visits = on_host;
  with_random_pauses(rig.arbiter, [&] {
    for (const usher::participant& p : rig.participants) {
      launch(p, 1001, use_permits{permits.ref(p), inside.ref(p), most.ref(p)});
      visits += 1001;
    }
    for (u64 me = 0; me < on_host; ++me) use_permit(permits.host_ref(), inside, most, me);
    rig.arbiter.wait();
  });
  CHECK(inside.load() == visits << 32);
  CHECK(most.load() <= count);
  await("every permit", [&] { return rig.state_of("permits").depth >= count; });
  CHECK(rig.state_of("permits").depth == count);
}

TEST_CASE("a semaphore's try and timed forms take a permit only if there is one") {
  rig rig;
  stage stage{rig.arbiter};
  const script acts{act::try_acquire, act::try_acquire, act::release, act::acquire_patiently,
                    act::acquire_briefly};
  const outcomes expected{errc::ok, errc::busy, errc::ok, errc::ok, errc::timed_out};
  CHECK(stage.play(rig[0], acts).outcomes() == expected);
  await("the withdrawal", [&] { return rig.state_of("permits").waiters.empty(); });
  stage.permits.release();
  outcomes on_host;
  for (const act what : acts) on_host.push_back(stage.on_host(what));
  CHECK(on_host == expected);
  rig.arbiter.wait();
}

TEST_CASE("a release of several permits wakes that many waiters, oldest first") {
  rig rig;
  stage stage{rig.arbiter};
  stage.permits.acquire();
  std::vector<performance> waiters;
  for (const usher::participant& p : rig.participants) {
    waiters.push_back(stage.play(p, {act::acquire}));
    rig.await_waiters("permits", waiters.size());
  }
  stage.permits.release(0);
  stage.permits.release(2);
  CHECK(waiters[0].outcome(0) == errc::ok);
  CHECK(waiters[1].outcome(0) == errc::ok);
  CHECK(rig.state_of("permits").waiters == names{rig[2].name()});
  stage.permits.release(0xffff'ffff);
  rig.arbiter.wait();
  CHECK(rig.state_of("permits").depth == 0xffff'fffe);
}

}  // namespace
}  // namespace test
