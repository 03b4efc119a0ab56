#include "transport/strip_cells.hpp"

#include "transport/four_words.hpp"
#include "transport/narrow_cells.hpp"

namespace usher::detail {
namespace {

constexpr u64 phase_bit = u64{1} << 62;

template <class Word>
Word amount_in(u64 word, u32 half) {
  return static_cast<Word>(strip_field(word, half) - strip_bias);
}

/// Adds, and says whether the old values fit if it `Fetches` them. The compiler makes vectors of
/// this loop, as wide as its caller may use.
template <class Word, bool Fetches>
inline bool add_fields(Word* __restrict words, Word initial, const u64* __restrict amounts,
                       u64* __restrict old_values) {
  const Word bias = initial + Word{strip_bias};
  u64 beyond = 0;
  for (u64 w = 0; w < strip_words; ++w) {
    const u64 low = Fetches ? Word{words[w] + bias} : strip_bias;
    const u64 high = Fetches ? Word{words[w + strip_words] + bias} : strip_bias;
    beyond |= low | (low - 1) | high | (high - 1);
    old_values[w] = strip_word(low, high);
    words[w] += amount_in<Word>(amounts[w], 0);
    words[w + strip_words] += amount_in<Word>(amounts[w], 1);
  }
  return beyond >> strip_field_bits == 0;
}

#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
template <class Word, bool Fetches>
[[gnu::target("avx2"), gnu::flatten]] bool add_fours(Word* words, Word initial, const u64* amounts,
                                                     u64* old_values) {
  return add_fields<Word, Fetches>(words, initial, amounts, old_values);
}

/// Returns whether each has its phase.
[[gnu::target("avx2")]] bool read_strip_fours(const line* cells, u32 phases, four_words* words) {
  // From the last pair of cells down, each in turn has its phases where its words have their tags.
  four_words expected = (four_words{} + phases) << four_words{32, 32, 31, 31};
  four_words wrong{};
  USHER_UNROLL_16
  for (u64 pair = slot_cells / 2; pair-- != 0; expected <<= 2)
    wrong |= (words[pair] = load_two(cells + 2 * pair)) ^ expected;
  return (union_of(wrong) & phase_bit) == 0;
}

[[gnu::target("avx2")]] void answer_strip_fours(line* answers, const four_words* asked,
                                                const four_words* old_values) {
  USHER_UNROLL_16
  for (u64 pair = 0; pair < slot_cells / 2; ++pair)
    stream_two(answers + 2 * pair, (asked[pair] & phase_bit) | old_values[pair]);
}
#endif

}  // namespace

u64 strip_cells::amount_for(u64 element) const {
  return amount_in<u64>(amounts[element % strip_words], static_cast<u32>(element / strip_words));
}

bool strip_cells::read(const line* cells, u32 phases) {
#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
  if (has_four_words())
    return read_strip_fours(cells, phases, reinterpret_cast<four_words*>(&amounts));
#endif
  u64 wrong = 0;
  for (u32 w = 0; w < strip_words; ++w)
    wrong |= (amounts[w] = wire_load(narrow_word(cells, w))) ^ tag_of_word(phases, w);
  return (wrong & phase_bit) == 0;
}

template <class Word>
bool strip_cells::add_to(Word* words, Word initial) {
  const bool fetches = (head_value & needs_old_values) != 0;
  auto* add = fetches ? add_fields<Word, true> : add_fields<Word, false>;
#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
  if (has_four_words()) add = fetches ? add_fours<Word, true> : add_fours<Word, false>;
#endif
  if (add(words, initial, amounts.data(), old_values.data())) return true;
  // Nobody has seen those adds, and to check first would cost every other request a second pass.
  for (u32 i = 0; i < strip_elements; ++i) words[i] -= static_cast<Word>(amount_for(i));
  return false;
}

template bool strip_cells::add_to(u32* words, u32 initial);
template bool strip_cells::add_to(u64* words, u64 initial);

bool strip_cells::adds_nothing_from(u64 element) const {
  for (; element < strip_elements; ++element) {
    if (amount_for(element) != 0) return false;
  }
  return true;
}

void strip_cells::answer(line* answers) const {
#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
  if (has_four_words())
    return answer_strip_fours(answers, reinterpret_cast<const four_words*>(&amounts),
                              reinterpret_cast<const four_words*>(&old_values));
#endif
  for (u32 w = 0; w < strip_words; ++w)
    wire_store(narrow_word(answers, w), (amounts[w] & phase_bit) | old_values[w]);
}

}  // namespace usher::detail
