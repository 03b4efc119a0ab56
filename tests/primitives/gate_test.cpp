#include <atomic>
#include <mutex>
#include <vector>

#include "support/checks.hpp"
#include "support/gate.hpp"
#include "support/rig.hpp"

namespace test {
namespace {

// The first use of a lock is the slowest, so the thread that is behind catches up, again and again.
TEST_CASE("a gate excludes from its first use on") {
  struct room {
    usher::detail::gate door;
    std::atomic<int> inside = 0;
  };
  std::vector<room> rooms(100'000);
  std::atomic<int> meetings = 0;
  const auto stay = [&meetings](room& here) {
    ++here.inside;
    for (int look = 0; look < 50; ++look) meetings += here.inside - 1;
    --here.inside;
  };
  host_threads{2,
               [&](unsigned thread) {
                 for (room& next : rooms) {
                   if (thread == 0) {
                     const std::unique_lock alone{next.door};
                     stay(next);
                   } else {
                     const std::shared_lock shared{next.door};
                     stay(next);
                   }
                 }
               }}
      .join();
  CHECK(meetings == 0);
}

}  // namespace
}  // namespace test
