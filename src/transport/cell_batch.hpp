// Reading and answering a warp's cells. These two loops bound the rate of scattered operations.
#pragma once

#include <array>

#include <usher/detail/platform.hpp>
#include <usher/detail/protocol.hpp>

#include "support/processor.hpp"

namespace usher::detail {

/// A warp's request: a private copy of its cells, and the place for its answers.
class cell_batch {
 public:
  /// The requests that are served just before and after this one. They mostly ask the same object.
  struct neighbours {
    bool has_previous = false;
    const line* next_cells = nullptr;
  };

  explicit cell_batch(neighbours around) : around_{around} {}

  /// Copies the cells, and says whether each has the tag that its bit of `phases` gives.
  bool read(slot_lines slot, u32 count, u32 phases) {
    count_ = count;
    phases_ = phases;
    answers_ = slot.answers;
    // A full warp that keeps to its slot has one phase in all cells, which saves work in each.
    const u32 used = static_cast<u32>(low_bits(count));
    in_step_ = (phases & used) == 0 || (phases & used) == used;
    const word_pair seen_bits =
        in_step_ ? copy_cells<true>(slot.cells) : copy_cells<false>(slot.cells);
    first_bits_ = seen_bits[0];
    return (seen_bits[0] | seen_bits[1]) >> 62 == 0;
  }

  [[nodiscard]] u32 size() const { return count_; }

  [[nodiscard]] message operator[](u32 cell) const {
    const line& untagged = cells_[cell];
    return {untagged.first & low_bits(60), untagged.first >> 60 << 62 | untagged.second};
  }

  [[nodiscard]] bool indices_are_below(u64 size) const {
    if ((first_bits_ & low_bits(60)) < size) return true;
    u64 highest = 0;
    for (u32 cell = 0; cell < count_; ++cell) highest = larger(highest, (*this)[cell].meta);
    return highest < size;
  }

  /// Calls `visit` with indices that are soon to be asked for, if those of the last request were
  /// visited too. They are only hints, and may be anything.
  template <class Visit>
  void foresee_indices(u32 step, Visit visit) const {
    for (u32 cell = 0; !around_.has_previous && cell < count_; cell += step)
      visit(static_cast<u32>(cells_[cell].first));
    if (around_.next_cells == nullptr) return;
    USHER_UNROLL_4
    for (u32 cell = 0, count = count_; cell < count; cell += step)
      visit(static_cast<u32>(load(&around_.next_cells[cell].first)));
  }

  /// Answers each cell with success, and the value that `result_of` gives for its message.
  template <class ResultOf>
  void answer_each(ResultOf result_of) const {
    if (in_step_ && first_bits_ >> 60 == 0) {
      answer_cells<true>(result_of);
    } else {
      answer_cells<false>(result_of);
    }
  }

 private:
  /// Returns the union of the cells' bits, in which a tag that is right has cancelled out.
  template <bool InStep>
  word_pair copy_cells(const line* from) {
    word_pair seen_bits{};
    USHER_UNROLL_4
    for (u32 cell = 0, count = count_, phases = phases_; cell < count; ++cell) {
      const word_pair seen = load_pair(from[cell]) ^ tag_pairs[phases & 1];
      seen_bits |= seen;
      cells_[cell] = bit_cast<line>(seen);
      if (!InStep) phases >>= 1;
    }
    return seen_bits;
  }

  /// `Plain`: the cells are in step, and each operand lies whole in its second word.
  template <bool Plain, class ResultOf>
  void answer_cells(ResultOf result_of) const {
    static_assert(encode(0, pack(reply{errc::ok, 0, 1})).first == 0);
    line* const answers = answers_;
    word_pair tags = tag_pairs[phases_ & 1];
    USHER_UNROLL_4
    for (u64 cell = 0, count = count_, phases = phases_; cell < count; ++cell) {
      if (!Plain) tags = tag_pairs[phases >> cell & 1];
      const u64 result = result_of(Plain ? message{cells_[cell].first, cells_[cell].second}
                                         : (*this)[static_cast<u32>(cell)]);
      if (result >> 62 == 0) [[likely]] {
        store_pair(answers[cell], word_pair{0, result} | tags);
      } else {
        wire_store(&answers[cell], encode(phases >> cell & 1, pack(reply{errc::ok, 0, result})));
      }
    }
  }

  static constexpr word_pair tag_pairs[2] = {{0, 0}, {u64{1} << 62, u64{1} << 62}};

  std::array<line, slot_cells> cells_;
  neighbours around_;
  line* answers_ = nullptr;
  u64 first_bits_ = 0;  // the union of the cells' first words
  bool in_step_ = false;
  u32 count_ = 0;
  u32 phases_ = 0;
};

}  // namespace usher::detail
