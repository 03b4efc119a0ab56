// A message in which a piece that is torn or misplaced shows.
#pragma once

#include <array>

#include "simulated_warp.hpp"

namespace lane_test {

/// A number, repeated in every word.
template <u32 Words>
struct alignas(Words == 1 ? 4 : 16) repeated {
  std::array<u32, Words> words;

  static repeated of(u32 number) {
    repeated made{};
    made.words.fill(number);
    return made;
  }
  [[nodiscard]] u32 number() const { return words == of(words[0]).words ? words[0] : ~0U; }
};

}  // namespace lane_test
