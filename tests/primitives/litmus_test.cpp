// Partitions of one GPU share a cache, which hides a missing fence; the CPU participant does not.
#include "primitives/litmus_kernels.hpp"
#include "support/checks.hpp"

namespace test {
namespace {

constexpr usher::team_shape many_blocks{32, 4};

struct mailbox {
  explicit mailbox(rig& rig)
      : words{rig.arbiter, letter::lines * letter::line_words}, stale{rig.arbiter} {}

  [[nodiscard]] letter ref(const usher::participant& p) const {
    return {words.ref(p), stale.ref(p)};
  }

  usher::buffer<u64> words;
  usher::atomic<u64> stale;
};

void check_carrier(rig& rig, carrier by) {
  const bool slow = by == carrier::mutex || by == carrier::semaphore || by == carrier::barrier;
  const u64 turns = rig.sized(300, slow ? 600 : 4000);
  u64 parties = 0;
  for (const usher::participant& p : rig.participants) {
    parties += by == carrier::team_barrier ? 1 : team_size(p, many_blocks) / sized(p, 1, 32);
  }
  const mailbox box{rig};
  const usher::atomic<u64> turn{rig.arbiter};
  const usher::atomic_array<u64> turn_in_array{rig.arbiter, 2};
  const usher::mutex lock{rig.arbiter};
  const usher::counting_semaphore permit{rig.arbiter, 1};
  const usher::barrier meeting{rig.arbiter, parties};
  for (const usher::participant& p : rig.participants) {
    launch_team(
        p,
        pass_token{box.ref(p), turn.ref(p), turn_in_array.ref(p), lock.ref(p), permit.ref(p),
                   meeting.ref(p), by, p.index(), rig.participants.size(), turns},
        many_blocks);
  }
  rig.arbiter.wait();
  CHECK(box.stale.load() == 0);
  CHECK(box.words[0] == turns);
}

TEST_CASE("plain data follows a token through every primitive that orders it") {
  rig rig{{4, 2, 2}};
  for (int by = 0; by <= static_cast<int>(carrier::team_barrier); ++by) {
    CAPTURE(by);
    check_carrier(rig, static_cast<carrier>(by));
  }
}

TEST_CASE("plain data follows a task from push to pop, and to the end of the round") {
  rig rig;
  const u64 turns = rig.sized(1000, 4000);
  const mailbox box{rig};
  const usher::work_queue<u64> queue{rig.arbiter};
  queue.push(0);
  queue.close();
  for (const usher::participant& p : rig.participants) {
    launch_team(p, pass_task{box.ref(p), queue.ref(p), rig.participants.size(), turns},
                many_blocks);
  }
  CHECK(queue.wait() == errc::finished);
  CHECK(box.words[0] == turns);
  rig.arbiter.wait();
  CHECK(box.stale.load() == 0);
}

}  // namespace
}  // namespace test
