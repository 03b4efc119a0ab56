// The arbiter's end of a strip's request. See strip_request.hpp.
#pragma once

#include <array>

#include <usher/detail/strip_request.hpp>

namespace usher::detail {

/// A private copy of the request, and its answer. Only the request's words have tags.
struct strip_cells {
  alignas(32) std::array<u64, strip_words> amounts;
  alignas(32) std::array<u64, strip_words> old_values;
  u64 head_value;
  op code;

  [[nodiscard]] u32 first_index() const { return static_cast<u32>(head_value); }
  [[nodiscard]] u64 amount_for(u64 element) const;

  /// Copies the cells, and says whether each has the tag that its bit of `phases` gives.
  bool read(const line* cells, u32 phases);

  /// Adds to the `strip_elements` from `words` on, each of which is stored less `initial`. Returns
  /// false, having changed none, if an old value is needed and does not fit.
  template <class Word>
  bool add_to(Word* words, Word initial);

  [[nodiscard]] bool adds_nothing_from(u64 element) const;

  /// These writes may overtake the arbiter's others, and linger until `flush_streamed_answers`.
  void answer(line* answers) const;
};

}  // namespace usher::detail
