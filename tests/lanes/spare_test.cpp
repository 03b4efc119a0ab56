// Spare workers, which a CPU participant never has unless a test says so.
#include <algorithm>
#include <atomic>

#include "lane_rig.hpp"
#include "support/catch.hpp"

namespace lane_test {
namespace {

namespace detail = usher::detail;

struct spare_rig : lane_rig {
  detail::queue_owner queue{arbiter,
                            {},
                            {.kind = "work_queue",
                             .element_bytes = sizeof(u32),
                             .size = u64{1} << 20,
                             .pinned_bytes = u64{8} * detail::chunk_bytes}};
};

TEST_CASE("work is light until it is an eighth more than the regular workers", "[lanes]") {
  using detail::load_of;
  using detail::one_credit;
  using detail::queue_load;
  CHECK(load_of(0, 4) == queue_load::none);
  CHECK(load_of(one_credit + 17, 16) == queue_load::light);
  CHECK(load_of(one_credit + 18, 16) == queue_load::heavy);
  CHECK(load_of(one_credit + 1, 0) == queue_load::heavy);
}

TEST_CASE("a spare worker stands by only on fresh news of light work in its round", "[lanes]") {
  using detail::queue_phase;
  spare_rig rig;
  const detail::queue_port port = rig.queue.port_for(&rig.participant_of(0));
  REQUIRE(detail::prepare(port.at) == usher::errc::ok);
  detail::queue_state& state = port.state();
  const auto tell = [&](u32 round, queue_phase phase) {
    state.status = pack(detail::queue_status{round, phase, false, 0, 0});
  };
  tell(port.round, queue_phase::running);
  state.work = static_cast<u32>(detail::queue_load::light);
  state.next_poll = detail::never;  // a copy that is being renewed does not age
  detail::workspace own{};
  own.deadline = detail::never;
  REQUIRE(stand_by(detail::solo{}, port, own));  // and ends, though nothing changes

  SECTION("there is work for it") { state.work = static_cast<u32>(detail::queue_load::heavy); }
  SECTION("the end may be near") { state.work = static_cast<u32>(detail::queue_load::none); }
  SECTION("the regular workers have stopped looking") { state.next_poll = 0; }
  SECTION("the pipes have opened") { state.pipes.first = 1; }
  SECTION("its budget is spent") { own.deadline = detail::now(); }
  SECTION("the next round has begun") { tell(port.round + 1, queue_phase::running); }
  SECTION("its round is over") {
    tell(port.round, GENERATE(queue_phase::finished, queue_phase::cancelled, queue_phase::broken));
  }
  CHECK_FALSE(stand_by(detail::solo{}, port, own));
}

TEST_CASE("a narrow search ends even if spare workers leave its tasks to nobody", "[lanes]") {
  constexpr u32 depth = 200;
  constexpr int width = 70;
  spare_rig rig;
  rig.queue.push({&depth, 1, sizeof depth}, detail::anywhere);
  rig.queue.close();
  std::array<detail::workspace, lane_rig::warps> workspaces{};
  std::atomic<u32> runs = 0;
  std::atomic<u32> finished = 0;
  rig.run([&](u32 warp, lane_group group) {
    const detail::queue_port port = rig.queue.port_for(&rig.participant_of(warp));
    const auto run = [&](u32 height, usher::worker<u32>& worker) {
      // It still counts as regular, so its participant's work seems lighter than it is.
      if (group.lane() == 0) workspaces.at(warp).is_spare = true;
      ++runs;
      if (height != 0) worker.push_n(width, [&](int i) { return i == 0 ? height - 1 : 0; });
    };
    detail::drain_loop<u32> loop{port, workspaces.at(warp)};
    if (loop.run_round<usher::task_scope::thread>(group, detail::never, run) ==
        usher::errc::finished)
      ++finished;
  });
  // Each warp was counted as it came, and those that turned spare were not taken off again.
  const auto regulars = [&](u32 warp) {
    return rig.queue.port_for(&rig.participant_of(warp)).state().regulars;
  };
  CHECK(regulars(0) + regulars(1) ==
        std::ranges::count_if(workspaces, &detail::workspace::is_spare));
  CHECK(runs == 1 + depth * width);
  CHECK(finished == lane_rig::warps * warp_lanes);
}

}  // namespace
}  // namespace lane_test
