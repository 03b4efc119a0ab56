// Reading posts many at a time. This loop, and a service's over the result, bound the rate of
// `add`.
#pragma once

#include "transport/cell_batch.hpp"

namespace usher::detail {

/// A private copy of neighbouring posts, which are all for one object.
class post_run {
 public:
  /// Copies the posts from `position` on, for as long as they have arrived and have this handle.
  post_run(const channel& wire, u32 position, u32 handle) {
    const u32 place = position % ring_lines;
    const line* const from = &wire.ring[place];
    const u64 tag = encode(ring_tag(position), {}).first;
    const word_pair expected{tag | handle, tag};
    const word_pair checked{~low_bits(62) | low_bits(handle_bits), ~low_bits(62)};
    word_pair seen_bits{};
    // Copies the next `Step` posts, unless one of them is wrong.
    const u32 most = smaller(most_posts, ring_lines - place);
    u32 count = 0;
    const auto copy = [&]<u32 Step>(std::integral_constant<u32, Step>) {
      if (most - count < Step) return false;
      word_pair bits{};
      USHER_UNROLL_4
      for (u64 i = 0; i < Step; ++i) {
        const word_pair seen = load_pair(from[count + i]) ^ expected;
        bits |= seen;
        posts_[count + i] = bit_cast<line>(seen);
      }
      if (const word_pair wrong = bits & checked; (wrong[0] | wrong[1]) != 0) return false;
      seen_bits |= bits;
      count += Step;
      return true;
    };
    while (copy(std::integral_constant<u32, 4>{})) {
    }
    while (copy(std::integral_constant<u32, 1>{})) {
    }
    count_ = count;
    first_bits_ = seen_bits[0];
    second_bits_ = seen_bits[1];
    // Only behind a full run: otherwise the senders are about to write those lines.
    for (u32 i = 0; count == most_posts && i < most_posts; i += 4)
      prefetch(&wire.ring[(place + most_posts + i) % ring_lines]);
  }

  [[nodiscard]] u32 size() const { return count_; }

  /// A post's index, as the `meta`, and its value.
  [[nodiscard]] message operator[](u32 i) const { return decoded(posts_[i]); }

  template <class Visit>
  void for_each(Visit visit) const {
    if (first_bits_ >> 60 != 0) {
      for (u32 i = 0; i < count_; ++i) visit((*this)[i]);
      return;
    }
    // Each value lies whole in its second word.
    USHER_UNROLL_4
    for (u64 i = 0, count = count_; i < count; ++i)
      visit(message{posts_[i].first >> handle_bits, posts_[i].second});
  }

  /// The union of the bits of all the indices, and of all the values.
  [[nodiscard]] message all_bits() const { return decoded({first_bits_, second_bits_}); }

  [[nodiscard]] bool indices_are_below(u64 size) const {
    if (index_of({first_bits_, 0}) < size) return true;
    u64 highest = 0;
    for (u32 i = 0; i < count_; ++i) highest = larger(highest, index_of(posts_[i]));
    return highest < size;
  }

 private:
  static constexpr u32 most_posts = 64;

  static u64 index_of(line untagged) { return (untagged.first & low_bits(60)) >> handle_bits; }

  static message decoded(line untagged) {
    return {index_of(untagged), untagged.first >> 60 << 62 | untagged.second};
  }

  std::array<line, most_posts> posts_;
  u64 first_bits_ = 0;  // the union of the posts' first words
  u64 second_bits_ = 0;
  u32 count_ = 0;
};

}  // namespace usher::detail
