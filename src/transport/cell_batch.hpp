// A warp's request, as a service sees it.
#pragma once

#include <array>

#include <usher/detail/platform.hpp>
#include <usher/detail/protocol.hpp>

#include "support/processor.hpp"

namespace usher::detail {

/// A private copy of a request's cells, and the place for its answers.
///
/// The arbiter's count of instructions bounds the rate of scattered operations. So the cells are
/// decoded before a service's loop and answered after it, four at a time where the processor can.
class cell_batch {
 public:
  using column = std::array<u64, slot_cells>;

  /// The requests that are served just before and after this one. They mostly ask the same object.
  struct neighbours {
    bool has_previous = false;
    const line* next_cells = nullptr;
  };

  cell_batch(line* answers, neighbours around) : around_{around}, answers_{answers} {}

  /// Copies the cells, and says whether each has the tag that its bit of `phases` gives.
  bool read(const line* cells, u32 count, u32 phases);

  [[nodiscard]] u32 size() const { return count_; }
  [[nodiscard]] message operator[](u32 cell) const { return {indices_[cell], values_[cell]}; }

  [[nodiscard]] bool indices_are_below(u64 size) const {
    if (index_bits_ < size) return true;
    u64 highest = 0;
    for (u32 cell = 0; cell < count_; ++cell) highest = larger(highest, indices_[cell]);
    return highest < size;
  }

  /// Calls `visit` with indices that are soon to be asked for, if those of the last request were
  /// visited too. They are only hints, and may be anything.
  template <class Visit>
  void foresee_indices(Visit visit) const {
    const u64 count = count_;
    for (u64 cell = 0; !around_.has_previous && cell < count; ++cell)
      visit(static_cast<u32>(indices_[cell]));
    const line* const next = around_.next_cells;
    if (next == nullptr) return;
    USHER_UNROLL_4
    for (u64 cell = 0; cell < count; ++cell) visit(static_cast<u32>(load(&next[cell].first)));
  }

  /// Answers each cell with success, and the value that `result_of` gives for its message.
  template <class ResultOf>
  void answer_each(ResultOf result_of) const {
    alignas(32) column results;
    USHER_UNROLL_4
    for (u64 cell = 0, count = count_; cell < count; ++cell)
      results[cell] = result_of(message{indices_[cell], values_[cell]});
    answer(results);
  }

 private:
  void answer(const column& results) const;

  alignas(32) column indices_;
  alignas(32) column values_;
  neighbours around_;
  line* answers_;
  u64 index_bits_ = 0;  // the union of the indices
  u32 count_ = 0;
  u32 phases_ = 0;
};

}  // namespace usher::detail
