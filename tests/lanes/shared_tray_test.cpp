// Simulated warps of one block, which share out the trays that they claim.
#include <atomic>
#include <thread>

#include "lane_rig.hpp"
#include "support/catch.hpp"

namespace lane_test {
namespace {

namespace detail = usher::detail;

/// Trays of every length up to 64, which are numbered by their positions.
class tray_source {
 public:
  static constexpr u32 trays = 64;
  static constexpr detail::pipe_port port{nullptr, nullptr, nullptr, {2, sizeof(u32), 6, 2}, 0};

  detail::claimed_tray claim(lane_group group) {
    const u32 number = detail::by_leader(group, [&] { return next_++; });
    if (number >= trays) return {};
    return {0, number, detail::tray_head::of(number + 1, 0)};
  }

  void handle(lane_group group, const detail::tray_slice& slice) {
    for (u32 i = detail::rank_in(group); i < slice.count; i += detail::size_of(group))
      ++handled_.at(slice.tray.position).at(slice.first + i);
  }

  /// Counts the tray only if each of its messages has been handled once, and nothing past them.
  void free(const detail::claimed_tray& tray) {
    bool is_exact = true;
    for (u32 i = 0; i < trays; ++i)
      is_exact = is_exact && handled_.at(tray.position).at(i) == (i <= tray.position ? 1U : 0U);
    if (is_exact) ++freed_exactly;
    ++freed;
  }

  std::atomic<u32> freed = 0;
  std::atomic<u32> freed_exactly = 0;

 private:
  std::atomic<u32> next_ = 0;
  std::array<std::array<std::atomic<u32>, trays>, trays> handled_{};
};

TEST_CASE("warps handle each message once, and the last to finish a tray frees it", "[lanes]") {
  // With one claimant that takes no slice, every message is another warp's work.
  const bool only_helpers = GENERATE(false, true);
  tray_source source;
  std::array<detail::shared_tray, lane_rig::warps> shared{};
  lane_rig rig;
  rig.run(
      [&](u32 warp, lane_group group) {
        const detail::shared_trays trays{shared.data(), warp, lane_rig::warps, 8};
        const bool takes = !only_helpers || warp != 0;
        const bool claims = !only_helpers || warp == 0;
        while (detail::any_of(group, source.freed < tray_source::trays)) {
          const detail::tray_slice slice =
              takes ? trays.take(group, tray_source::port) : detail::tray_slice{};
          if (slice.count != 0) {
            source.handle(group, slice);
            if (trays.finish(group, slice) && detail::leads(group)) source.free(slice.tray);
          } else if (claims && trays.has_room(group)) {
            trays.offer(group, tray_source::port, [&] { return source.claim(group); });
          } else {
            std::this_thread::yield();
          }
        }
      },
      {0b111, 0b1111, 0b1});
  CHECK(source.freed == tray_source::trays);
  CHECK(source.freed_exactly == tray_source::trays);
}

}  // namespace
}  // namespace lane_test
