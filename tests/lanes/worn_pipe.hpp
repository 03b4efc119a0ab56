// A pipe between simulated warps, whose positions are about to pass 2^32.
#pragma once

#include <array>
#include <thread>

#include "lane_rig.hpp"

namespace lane_test {

namespace detail = usher::detail;

/// Two parties, whose pipe from 0 to 1 has already carried nearly 2^32 messages.
template <class Message>
class worn_pipe {
 public:
  worn_pipe() {
    const u32 start = 0 - 2 * shape.per_lap();
    const detail::pipe_view pipe = port(0).pipe_to(0);
    for (u32 tray = 0; tray < shape.trays(); ++tray) {
      *pipe.ready(tray) = u64{start} << 32;
      *pipe.freed(tray) = start;
    }
    port(0).sending(0).window = port(1).receiving(0).window =
        detail::pipe_window::of(start, start).bits;
  }

  detail::pipe_port port(u32 me) {
    return {pinned_.data(), cursors_.at(me).data(), staging_.data(), shape, me};
  }

 private:
  static constexpr detail::pipe_shape shape{2, sizeof(Message), 3, 2};

  alignas(256) std::array<char, shape.pinned_bytes()> pinned_{};
  alignas(256) std::array<std::array<char, shape.cursor_bytes()>, 2> cursors_{};
  alignas(256) std::array<char, shape.staging_bytes()> staging_{};
};

template <class Message>
void send_number(lane_group group, const detail::pipe_port& p, u32 number) {
  for (bool pending = true; detail::any_of(group, pending);) {
    const detail::full_tray tray = detail::try_place(
        group, p, pending, 0, [&](char* place) { new (place) Message{Message::of(number)}; });
    detail::ship_trays(group, p, tray, 0);
    while (detail::any_of(group, pending) && !detail::find_room(group, p, 0))
      std::this_thread::yield();
  }
}

}  // namespace lane_test
