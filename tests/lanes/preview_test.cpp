// The preview of a short tray, which must be used only when all of it is that tray's.
#include <atomic>
#include <numeric>

#include "repeated.hpp"
#include "support/catch.hpp"
#include "worn_pipe.hpp"

namespace lane_test {
namespace {

/// Both ends of a pipe. Each step is a whole warp's.
template <class Message>
class previewed_pipe {
 public:
  struct receipt {
    std::vector<u32> numbers;
    bool has_landed;

    bool operator==(const receipt&) const = default;
  };

  /// Sends `count` numbers from `first` on as a tray of their own.
  void send_at_once(lane_group group, u32 first, u32 count) {
    const detail::pipe_port p = pipe.port(0);
    std::array<Message, 8> messages{};
    for (u32 i = 0; i < count; ++i) messages.at(i) = Message::of(first + i);
    const auto* bytes = reinterpret_cast<const char*>(messages.data());
    const detail::short_run run{bytes, count,
                                detail::word_of(group, bytes, count * sizeof(Message))};
    for (;; std::this_thread::yield()) {
      detail::find_room(group, p, 0);
      const u64 seen = detail::from_leader(group, detail::load(&p.sending(0).window));
      if (detail::try_send_tray(group, p, 0, {seen}, run, 0)) return;
    }
  }

  /// Sends one number in a tray that has no preview.
  void send_staged(lane_group group, u32 number) {
    const detail::pipe_port p = pipe.port(0);
    if (detail::leads(group)) {
      const lane_group alone = group.only(1U << group.lane());
      send_number<Message>(alone, p, number);
      u32 end = 0;
      detail::ship_trays(alone, p, detail::close_tray(p, 0, end), 0);
    }
    group.sync();
  }

  receipt receive(lane_group group) {
    const detail::pipe_port p = pipe.port(1);
    detail::claimed_tray tray{};
    for (; tray.head.bits == 0; std::this_thread::yield())
      tray = detail::claim_tray(group, p, {0, 0, reinterpret_cast<char*>(landing_.data())});
    group.sync();
    const Message* messages =
        tray.has_landed() ? landing_.data() : reinterpret_cast<const Message*>(tray.messages(p));
    receipt got{{}, tray.has_landed()};
    for (u32 i = 0; i < tray.count(p); ++i) got.numbers.push_back(messages[i].number());
    detail::free_tray(group, p, tray);
    return got;
  }

  /// Runs `steps` on one warp, and returns what it has received.
  template <class Steps>
  std::vector<receipt> receipts_of(Steps steps) {
    std::vector<receipt> all;
    lane_rig rig;
    rig.run([&](u32 warp, lane_group group) {
      if (warp != 0) return;
      steps(group, [&] {
        const receipt got = receive(group);
        if (detail::leads(group)) all.push_back(got);
        group.sync();
      });
    });
    return all;
  }

  worn_pipe<Message> pipe;

 private:
  std::array<Message, 8> landing_{};
};

using word_pipe = previewed_pipe<repeated<1>>;

TEST_CASE("a tray of up to 32 bytes lands from its preview, and a longer one does not", "[lanes]") {
  using pipe_type = previewed_pipe<repeated<4>>;
  pipe_type pipe;
  const auto got = pipe.receipts_of([&](lane_group group, auto receive) {
    for (const u32 count : {2U, 1U, 3U}) {
      pipe.send_at_once(group, 10 * count, count);
      receive();
    }
  });
  CHECK(got ==
        std::vector<pipe_type::receipt>{{{20, 21}, true}, {{10}, true}, {{30, 31, 32}, false}});
}

TEST_CASE("a preview that a later tray has partly overwritten is not used", "[lanes]") {
  word_pipe pipe;
  const auto got = pipe.receipts_of([&](lane_group group, auto receive) {
    pipe.send_at_once(group, 1, 3);
    pipe.send_at_once(group, 4, 1);
    receive();
    receive();
  });
  CHECK(got == std::vector<word_pipe::receipt>{{{1, 2, 3}, false}, {{4}, false}});
}

TEST_CASE("a preview from 2^32 positions ago is not taken for a new tray's", "[lanes]") {
  word_pipe pipe;
  const detail::pipe_port p = pipe.pipe.port(0);
  *p.pipe_to(0).preview(0) = u64{detail::preview_tag(p.shape.per_tray())} << 32 | 999;
  const u32 trays = 3 * p.shape.trays();
  const auto got = pipe.receipts_of([&](lane_group group, auto receive) {
    for (u32 number = 0; number < trays; ++number) {
      pipe.send_staged(group, number);
      receive();
    }
  });
  std::vector<word_pipe::receipt> expected;
  expected.reserve(trays);
  for (u32 number = 0; number < trays; ++number) expected.push_back({{number}, false});
  CHECK(got == expected);
}

TEST_CASE("a patient poller finds a tray that arrives between two of its readings", "[lanes]") {
  // Trays at odd and even places, since the later readings have only one pair of flags.
  constexpr u32 trays = 3;
  word_pipe pipe;
  const detail::pipe_port p = pipe.pipe.port(1);
  std::vector<std::pair<u32, u32>> found;
  lane_rig rig;
  rig.run([&](u32 warp, lane_group group) {
    for (u32 count = 1; warp == 0 && count <= trays; ++count) {
      u32 readings = 0;
      const detail::claimed_tray tray = detail::claim_tray(group, p, {0}, [&] {
        if (++readings == 3) pipe.send_at_once(group, 0, count);
        group.sync();  // the sender's leader has set the flag
        return readings < 9;
      });
      if (detail::leads(group)) found.emplace_back(tray.count(p), readings);
    }
  });
  CHECK(found == std::vector<std::pair<u32, u32>>{{1, 3}, {2, 3}, {3, 3}});
}

TEST_CASE("two warps that write previews at once lose and repeat nothing", "[lanes]") {
  constexpr u32 trays_each = 60;
  word_pipe pipe;
  std::atomic<u32> sent = 0;
  std::vector<u32> received;
  lane_rig rig;
  rig.run([&](u32 warp, lane_group group) {
    for (u32 tray = 0; warp != 1 && tray < trays_each; ++tray) {
      const u32 count = 1 + (tray + warp) % 8;
      pipe.send_at_once(group, detail::by_leader(group, [&] { return sent.fetch_add(count); }),
                        count);
    }
    for (u32 tray = 0; warp == 1 && tray < 2 * trays_each; ++tray) {
      const std::vector<u32> numbers = pipe.receive(group).numbers;
      if (detail::leads(group)) received.insert(received.end(), numbers.begin(), numbers.end());
    }
  });
  std::vector<u32> expected(sent);
  std::iota(expected.begin(), expected.end(), 0U);
  std::ranges::sort(received);
  CHECK(received == expected);
}

}  // namespace
}  // namespace lane_test
