// A mailbox's fronts, filled by simulated warps and dealt out to the receiver's.
#include <atomic>
#include <map>

#include "lane_rig.hpp"
#include "repeated.hpp"
#include "support/catch.hpp"

namespace lane_test {
namespace {

namespace detail = usher::detail;

template <class T>
detail::mailbox_port ready_port(const lane_rig& rig, const usher::mailbox<T>& mail, u32 party) {
  const detail::mailbox_port port =
      detail::take_part(detail::access::object_of(mail), rig.participants.at(party), party);
  REQUIRE(detail::prepare(port.at) == usher::errc::ok);
  return port;
}

TEMPLATE_TEST_CASE("lanes in any groups fill a front to its end, and each message is dealt once",
                   "[lanes]", repeated<1>, repeated<12>, repeated<20>) {
  lane_rig rig;
  // Seven parties have short fronts, which these warps overfill.
  const usher::mailbox<TestType> mail{rig.arbiter, 7};
  const std::array ports{ready_port(rig, mail, 0), ready_port(rig, mail, 1)};
  const detail::mailbox_port& receiver = ports[1];
  const u32 size = receiver.front_size;
  REQUIRE(size != 0);

  std::atomic<u32> next = 0;
  journal<u32> placed;
  rig.run([&](u32 warp, lane_group lanes) {
    diverge(lanes, 50 + warp, 60, [&](lane_group group, std::mt19937_64& random) {
      const u32 number = next++;
      const u32 peer = random() % 8 == 0 ? 1 : 0;
      const bool sends = random() % 8 != 0;
      bool pending = sends;
      detail::place_in_front(group, ports[0], pending, peer, TestType::of(number));
      if (sends && !pending && peer == 0) placed.add(number);
    });
  });
  REQUIRE(ports[0].pipes().sending(0).in_front > size);
  REQUIRE(placed.entries().size() == size);
  std::ranges::sort(placed.entries());

  REQUIRE(detail::write_ends(detail::solo{}, ports[0]) == 1);
  CHECK(!detail::read_ends(detail::solo{}, receiver, 1, 1));
  for (u32 peer = 1; peer < receiver.shape.others(); ++peer)
    *receiver.pipes().pipe_from(peer).end() = detail::pipe_end::of(1, 0, 0).bits;
  REQUIRE(detail::read_ends(detail::solo{}, receiver, 1, 1));
  CHECK(receiver.state().awaited == detail::all_ends_read);

  for (const u32 warps : {1U, 5U, 6U, 13U, 1000U}) {
    std::vector<u32> received;
    for (u32 warp = 0; warp < warps; ++warp) {
      for (detail::front_reader fronts{receiver, warp, warps}; !fronts.is_done();) {
        const detail::message_run run = fronts.take(detail::solo{}, receiver, 1, 1);
        for (const TestType& one :
             std::span{reinterpret_cast<const TestType*>(run.first), run.count})
          received.push_back(one.number());
      }
    }
    std::ranges::sort(received);
    CHECK(received == placed.entries());
  }
}

TEMPLATE_TEST_CASE(
    "fronts that are filled to any lengths are dealt out once, to any number of warps", "[lanes]",
    repeated<1>, repeated<20>, repeated<64>) {
  const u32 parties = GENERATE(2U, 3U, 4U, 7U);
  lane_rig rig;
  const usher::mailbox<TestType> mail{rig.arbiter, parties};
  const detail::mailbox_port m = ready_port(rig, mail, 0);
  const u32 size = m.front_size;
  const std::array lengths{0U, 1U, 32U, 33U, size / 3, size / 2 + 1, size - 1, size};

  std::mt19937 random{parties};
  for (const u32 warps : {1U, 2U, 3U, 4U, 6U, 9U, 100U, 256U, 4224U}) {
    for (int trial = 0; trial < 8; ++trial) {
      // The fronts lie in the order of their senders, so one list of runs can cover them all.
      std::vector<std::pair<const char*, const char*>> filled;
      for (u32 peer = 0; peer < parties - 1; ++peer) {
        const u32 length = lengths.at(random() % lengths.size());
        m.pipes().receiving(peer).note = detail::pipe_end::of(1, length, 0).bits;
        const char* const front = m.front_from(peer);
        if (length != 0) filled.emplace_back(front, front + std::size_t{length} * m.shape.stride);
      }
      std::map<const char*, const char*> runs;
      bool is_sound = true;
      for (u32 warp = 0; warp < warps; ++warp) {
        for (detail::front_reader fronts{m, warp, warps}; !fronts.is_done();) {
          const auto [first, count] = fronts.take(detail::solo{}, m, 1, 1);
          if (count == 0) continue;
          is_sound &= count <= m.shape.per_tray() &&
                      runs.emplace(first, first + std::size_t{count} * m.shape.stride).second;
        }
      }
      decltype(filled) joined;
      for (const auto& run : runs) {
        if (joined.empty() || joined.back().second != run.first) joined.emplace_back(run);
        joined.back().second = run.second;
      }
      CAPTURE(parties, warps, trial);
      REQUIRE(is_sound);
      REQUIRE((joined == filled));
    }
  }
}

TEST_CASE("a front gives no slice until its pipe's end is of the present phase", "[lanes]") {
  const u32 acquires = GENERATE(0U, 1U, 8U);
  lane_rig rig;
  const usher::mailbox<u32> mail{rig.arbiter, 2};
  const detail::mailbox_port m = ready_port(rig, mail, 0);
  detail::front_reader fronts{m, 0, 1};

  m.pipes().receiving(0).note = detail::pipe_end::of(1, 7, 0).bits;
  CHECK(fronts.take(detail::solo{}, m, 2, acquires).count == 0);
  REQUIRE(!fronts.is_done());

  m.pipes().receiving(0).note = detail::pipe_end::of(2, 5, 0).bits;
  CHECK(fronts.take(detail::solo{}, m, 2, acquires).count == 5);
  CHECK(fronts.take(detail::solo{}, m, 2, acquires).count == 0);
  CHECK(fronts.is_done());
}

}  // namespace
}  // namespace lane_test
