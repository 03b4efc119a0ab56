#include "transport/narrow_cells.hpp"

#include <usher/detail/platform.hpp>

#include "transport/four_words.hpp"

namespace usher::detail {
namespace {

#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
// These do for four lanes what the functions of narrow_request.hpp do for one.
constexpr u64 fours = slot_cells / 4;

[[gnu::target("avx2")]] four_words narrow_tags(u64 phases, u64 four) {
  return ((four_words{} + phases) << four_words{1, 1, 0, 0}) << (61 - 2 * four) & u64{1} << 62;
}

[[gnu::target("avx2")]] u64 decode_narrow_fours(const line* cells, u32 phases, u64 shared,
                                                four_words* indices, four_words* values) {
  four_words all{};
  USHER_UNROLL_8
  for (u64 i = 0; i < fours; ++i) {
    const four_words word = load_two(cells + 2 * i) ^ narrow_tags(phases, i);
    all |= word;
    indices[i] = word & low_bits(narrow_index_bits);
    values[i] = word >> narrow_index_bits | shared >> 32 << 32;
  }
  return union_of(all);
}

/// The second words must go first, and neither may be streamed.
[[gnu::target("avx2")]] void answer_long_fours(line* answers, u32 phases,
                                               const four_words* values) {
  for (u64 i = 0; i < fours; ++i) {
    store_two(answers + narrow_cells + 2 * i,
              (values[i] & low_bits(62)) | narrow_tags(phases >> narrow_cells, i));
  }
  for (u64 i = 0; i < fours; ++i)
    store_two(answers + 2 * i, values[i] >> 62 << 40 | long_answer_flag | narrow_tags(phases, i));
}

/// If one answer must be long, all are.
[[gnu::target("avx2")]] bool answer_narrow_fours(line* answers, u32 phases,
                                                 const four_words* values) {
  four_words biased[fours];
  four_words all{};
  USHER_UNROLL_8
  for (u64 i = 0; i < fours; ++i) all |= biased[i] = values[i] + short_answer_bias;
  if (union_of(all) >= long_answer_flag) {
    answer_long_fours(answers, phases, values);
    return false;
  }
  USHER_UNROLL_8
  for (u64 i = 0; i < fours; ++i) stream_two(answers + 2 * i, biased[i] | narrow_tags(phases, i));
  return true;
}
#endif

}  // namespace

u64 decode_all_narrow(const line* cells, u32 phases, u64 shared, column& indices, column& values) {
#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
  if (has_four_words()) {
    return decode_narrow_fours(cells, phases, shared, reinterpret_cast<four_words*>(&indices),
                               reinterpret_cast<four_words*>(&values));
  }
#endif
  u64 all = 0;
  for (u32 lane = 0; lane < slot_cells; ++lane) {
    const u64 word = wire_load(narrow_word(cells, lane)) ^ tag_of_word(phases, lane);
    all |= word;
    indices[lane] = decode_narrow(word, shared).meta;
    values[lane] = decode_narrow(word, shared).value;
  }
  return all;
}

void answer_narrow(line* answers, u32 phases, u32 lane, reply answer) {
  const narrow_answer words = narrow_answer::of(answer);
  const auto write = [&](u32 place, u64 word) {
    wire_store(narrow_word(answers, place), tag_of_word(phases, place) | word);
  };
  if (words.is_long()) write(slot_cells + lane, words.second);
  write(lane, words.first);
}

bool answer_all_narrow(line* answers, u32 phases, const column& values) {
#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
  if (has_four_words())
    return answer_narrow_fours(answers, phases, reinterpret_cast<const four_words*>(&values));
#endif
  for (u32 lane = 0; lane < slot_cells; ++lane)
    answer_narrow(answers, phases, lane, {errc::ok, 0, values[lane]});
  return false;
}

void flush_streamed_answers() {
#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
  asm volatile("sfence" : : : "memory");
#endif
}

}  // namespace usher::detail
