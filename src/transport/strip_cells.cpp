#include "transport/strip_cells.hpp"

#include <algorithm>

#include "transport/four_words.hpp"
#include "transport/narrow_cells.hpp"

namespace usher::detail {
namespace {

/// The compiler makes vectors of these loops, as wide as its caller may use.
template <class Word>
inline bool add_fields(Word* __restrict words, Word initial, const u64* __restrict amounts,
                       u64* __restrict old_values, bool must_fit) {
  constexpr u64 any_field = 1;
  if (must_fit) {
    const Word bias = initial + Word{strip_bias};
    u64 beyond = 0;
    for (u64 w = 0; w < strip_words; ++w) {
      const u64 low = Word{words[w] + bias};
      const u64 high = Word{words[w + strip_words] + bias};
      beyond |= low | (low - 1) | high | (high - 1);
      old_values[w] = strip_word(low, high);
    }
    if (beyond >> strip_field_bits != 0) return false;
  } else {
    std::fill_n(old_values, strip_words, strip_word(any_field, any_field));
  }
  for (u64 w = 0; w < strip_words; ++w) {
    words[w] += static_cast<Word>(strip_field(amounts[w], 0) - strip_bias);
    words[w + strip_words] += static_cast<Word>(strip_field(amounts[w], 1) - strip_bias);
  }
  return true;
}

#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
template <class Word>
[[gnu::target("avx2"), gnu::flatten]] bool add_fours(Word* words, Word initial, const u64* amounts,
                                                     u64* old_values, bool must_fit) {
  return add_fields(words, initial, amounts, old_values, must_fit);
}

[[gnu::target("avx2")]] u64 read_strip_fours(const line* cells, u32 phases, four_words* words) {
  four_words all{};
  USHER_UNROLL_8
  for (u64 i = 0; i < slot_cells / 2; ++i)
    all |= words[i] = load_two(cells + 2 * i) ^ tags_of_two(phases, i);
  return union_of(all);
}

[[gnu::target("avx2")]] void answer_strip_fours(line* answers, u32 phases,
                                                const four_words* words) {
  USHER_UNROLL_8
  for (u64 i = 0; i < slot_cells / 2; ++i)
    stream_two(answers + 2 * i, words[i] | tags_of_two(phases, i));
}
#endif

}  // namespace

bool strip_cells::read(const line* cells, u32 phases) {
#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
  if (has_four_words())
    return read_strip_fours(cells, phases, reinterpret_cast<four_words*>(&amounts)) >> 62 == 0;
#endif
  u64 all = 0;
  for (u32 w = 0; w < strip_words; ++w)
    all |= amounts[w] = wire_load(narrow_word(cells, w)) ^ tag_of_word(phases, w);
  return all >> 62 == 0;
}

template <class Word>
bool strip_cells::add_to(Word* words, Word initial) {
  const bool must_fit = (head_value & needs_old_values) != 0;
#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
  if (has_four_words())
    return add_fours(words, initial, amounts.data(), old_values.data(), must_fit);
#endif
  return add_fields(words, initial, amounts.data(), old_values.data(), must_fit);
}

template bool strip_cells::add_to(u32* words, u32 initial);
template bool strip_cells::add_to(u64* words, u64 initial);

bool strip_cells::adds_nothing_from(u64 element) const {
  for (; element < strip_elements; ++element) {
    const auto half = static_cast<u32>(element / strip_words);
    if (strip_field(amounts[element % strip_words], half) != strip_bias) return false;
  }
  return true;
}

void strip_cells::answer(line* answers, u32 phases) const {
#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
  if (has_four_words())
    return answer_strip_fours(answers, phases, reinterpret_cast<const four_words*>(&old_values));
#endif
  for (u32 w = 0; w < strip_words; ++w)
    wire_store(narrow_word(answers, w), old_values[w] | tag_of_word(phases, w));
}

}  // namespace usher::detail
