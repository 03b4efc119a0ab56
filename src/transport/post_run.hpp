// Reading posts many at a time. A service's loop over them bounds the rate of `add`.
#pragma once

#include <bit>

#include <usher/detail/platform.hpp>
#include <usher/detail/protocol.hpp>

#include "support/processor.hpp"

namespace usher::detail {

/// A copy of a line of a ring, in which the expected tag and handle have cancelled out. So if
/// `index` is below 2^31 and `value` below 2^62, it is a post with that index and value. A check of
/// bounds can thus stand for that of the tags.
struct raw_post {
  u64 index;
  u64 value;

  /// Whether it has arrived, and is for the expected object.
  [[nodiscard]] bool is_expected() const { return (index >> 33 | value >> 62) == 0; }

  /// The index, as the `meta`, and the whole value of one that is.
  [[nodiscard]] message decoded() const {
    return {index & low_bits(31), index >> 31 << 62 | value};
  }
};

/// The lines of a ring from one position on, which are expected to hold posts for one object.
class post_run {
 public:
  post_run(const channel& wire, u32 position, u32 handle)
      : first_{&wire.ring[position % ring_lines]},
        count_{smaller(most_posts, ring_lines - position % ring_lines)},
        expected_{encode(ring_tag(position), {handle, 0})} {}

  /// Gives each line to `accept` until that returns false, and returns how many it has accepted.
  /// It must refuse what is not expected. A later call may find other contents.
  template <class Accept>
  [[nodiscard]] u32 count_while(Accept accept) const {
    static_assert(handle_bits + 31 == 60);
    const line* const first = first_;
    const line expected = expected_;
    u64 i = 0;
    USHER_UNROLL_4
    for (const u64 count = count_; i < count; ++i) {
      prefetch(bytes_after(first + i, lines_ahead * sizeof(line)));
      const line seen = wire_load(first + i);
      if (!accept(raw_post{std::rotr(seen.first ^ expected.first, handle_bits),
                           seen.second ^ expected.second})) {
        break;
      }
    }
    return static_cast<u32>(i);
  }

 private:
  static constexpr u32 most_posts = 128;
  static constexpr u32 lines_ahead = 64;

  const line* first_;
  u32 count_;
  line expected_;
};

}  // namespace usher::detail
