// The arbiter's end of a narrow request. See narrow_request.hpp. In each function, `phases` has the
// bits of all the slot's cells.
#pragma once

#include <array>

#include <usher/detail/narrow_request.hpp>

namespace usher::detail {

/// A word for each lane of a warp. Each must be declared with an alignment of 32 bytes.
using column = std::array<u64, slot_cells>;

/// The tag of a word, counted as by `narrow_word`.
constexpr u64 tag_of_word(u32 phases, u32 word) { return u64{phases >> word / 2 & 1} << 62; }

/// Returns the union of the lanes' words, in which a tag that is right has cancelled out. `shared`
/// is the value in the head.
u64 decode_all_narrow(const line* cells, u32 phases, u64 shared, column& indices, column& values);

void answer_narrow(line* answers, u32 phases, u32 lane, reply answer);

/// Answers each lane with success and its value. Returns whether the answers were streamed. They
/// may then overtake the arbiter's other writes, and linger until `flush_streamed_answers`.
bool answer_all_narrow(line* answers, u32 phases, const column& values);

void flush_streamed_answers();

}  // namespace usher::detail
