// A mailbox's fronts, filled by simulated warps and dealt out to the receiver's.
#include <atomic>

#include "lane_rig.hpp"
#include "repeated.hpp"
#include "support/catch.hpp"

namespace lane_test {
namespace {

namespace detail = usher::detail;

TEMPLATE_TEST_CASE("lanes in any groups fill a front to its end, and each message is dealt once",
                   "[lanes]", repeated<1>, repeated<12>, repeated<20>) {
  lane_rig rig;
  // Seven parties have short fronts, which these warps overfill.
  const usher::mailbox<TestType> mail{rig.arbiter, 7};
  std::array<detail::mailbox_port, 2> ports{};
  for (u32 party = 0; party < 2; ++party) {
    ports.at(party) =
        detail::take_part(detail::access::object_of(mail), rig.participants.at(party), party);
    REQUIRE(detail::prepare(ports.at(party).at) == usher::errc::ok);
  }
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

  detail::write_ends(detail::solo{}, ports[0], 1);
  CHECK(!detail::read_ends(detail::solo{}, receiver, 1, 1));
  for (u32 peer = 1; peer < receiver.shape.others(); ++peer)
    *receiver.pipes().pipe_from(peer).end() = detail::pipe_end::of(1, 0, 0).bits;
  REQUIRE(detail::read_ends(detail::solo{}, receiver, 1, 1));
  CHECK(receiver.state().awaited == detail::all_ends_read);

  for (const u32 warps : {1U, 5U, 6U, 13U, 1000U}) {
    std::vector<u32> received;
    for (u32 warp = 0; warp < warps; ++warp) {
      for (detail::front_reader fronts{receiver, warp, warps}; !fronts.is_done();) {
        const detail::message_run run = fronts.take(detail::solo{}, receiver, 1, false);
        for (const TestType& one :
             std::span{reinterpret_cast<const TestType*>(run.first), run.count})
          received.push_back(one.number());
      }
    }
    std::ranges::sort(received);
    CHECK(received == placed.entries());
  }
}

}  // namespace
}  // namespace lane_test
