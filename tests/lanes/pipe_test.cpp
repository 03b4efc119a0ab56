// A pipe between simulated warps, as its positions pass 2^32.
#include <atomic>
#include <numeric>
#include <thread>

#include "repeated.hpp"
#include "support/catch.hpp"
#include "worn_pipe.hpp"

namespace lane_test {
namespace {

/// Up to three trays' worth, so that a run has whole trays and parts on either side.
template <class Message>
void send_run(lane_group group, const detail::pipe_port& p, std::atomic<u32>& next, u32 count) {
  std::vector<Message> numbers(count);
  u32 number = detail::by_leader(group, [&] { return next.fetch_add(count); });
  for (Message& one : numbers) one = Message::of(number++);
  for (u32 done = 0; done != count;) {
    while (!detail::find_room(group, p, 0)) std::this_thread::yield();
    done += detail::place_run(group, p, 0, reinterpret_cast<const char*>(&numbers[done]),
                              count - done, 0);
  }
}

TEMPLATE_TEST_CASE("lanes in any groups send each message once, across the wrap point", "[lanes]",
                   repeated<1>, repeated<12>) {
  const u64 seed = GENERATE(range(0U, 3U));
  constexpr int steps = 10;
  worn_pipe<TestType> pipe;
  std::atomic<u32> sent = 0;
  std::atomic<u32> senders = 2;
  journal<u32> received;
  std::atomic<u32> taken = 0;
  lane_rig rig;
  rig.run([&](u32 warp, lane_group lanes) {
    const detail::pipe_port p = pipe.port(warp == 1 ? 1 : 0);
    if (warp != 1) {
      diverge(lanes, seed * 3 + warp, steps, [&](lane_group group, std::mt19937_64& own) {
        const u32 length = detail::from_leader(group, static_cast<u32>(own() % 48));
        if (length <= 24) {
          send_run<TestType>(group, p, sent, length);
        } else {
          send_number<TestType>(group, p, sent++);
        }
      });
      lanes.sync();
      u32 end = 0;
      const bool leads = detail::leads(lanes);
      detail::ship_trays(lanes, p, leads ? detail::close_tray(p, 0, end) : detail::full_tray{}, 0);
      if (leads) --senders;
      return;
    }
    while (detail::any_of(lanes, senders != 0 || taken != sent)) {
      const detail::claimed_tray tray = detail::claim_tray(lanes, p, {0});
      if (tray.head.bits == 0) {
        std::this_thread::yield();
        continue;
      }
      if (lanes.lane() < tray.count(p)) {
        received.add(reinterpret_cast<const TestType*>(tray.messages(p))[lanes.lane()].number());
        ++taken;
      }
      detail::free_tray(lanes, p, tray);
    }
  });
  std::vector<u32> expected(sent);
  std::iota(expected.begin(), expected.end(), 0U);
  std::ranges::sort(received.entries());
  CHECK(received.entries() == expected);
  CHECK(detail::pipe_window{pipe.port(1).receiving(0).window}.limit() < 1U << 31);
}

}  // namespace
}  // namespace lane_test
