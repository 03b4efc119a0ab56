// Reading and answering a warp's cells. These two loops bound the rate of scattered operations.
#pragma once

#include <span>

#include <usher/detail/platform.hpp>
#include <usher/detail/protocol.hpp>

// On x86-64 a vector access is as ordered as a scalar one and does not tear a word, and it halves
// the stores that queue up behind a line that the GPU is polling. Sanitizers see the portable form.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define USHER_VECTOR_CELLS
#endif

namespace usher::detail {

using word_pair [[gnu::vector_size(16)]] = u64;

inline word_pair load_pair(const line& from) {
#if defined(USHER_VECTOR_CELLS)
  word_pair value;
  asm volatile("movdqa %1, %0" : "=x"(value) : "m"(from) : "memory");
  return value;
#else
  return bit_cast<word_pair>(wire_load(&from));
#endif
}

inline void store_pair(line& to, word_pair value) {
#if defined(USHER_VECTOR_CELLS)
  asm volatile("movdqa %1, %0" : "=m"(to) : "x"(value) : "memory");
#else
  wire_store(&to, bit_cast<line>(value));
#endif
}

inline void prefetch_to_write(const void* address) {
#if defined(__x86_64__)
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Copies cells out, and says whether each has the tag that its bit of `phases` gives.
inline bool read_cells(const line* wire, u32 phases, std::span<line> cells) {
  word_pair wrong{};
  word_pair bits{phases, phases};
  for (line& cell : cells) {
    const word_pair seen = load_pair(*wire++);
    wrong |= seen ^ (bits << 63 >> 1);
    bits >>= 1;
    cell = bit_cast<line>(seen);
  }
  return (wrong[0] | wrong[1]) >> 62 == 0;
}

/// Writes what `encode` makes of a successful reply, for each result.
inline void write_results(line* wire, u32 phases, std::span<const u64> results) {
  static_assert(encode(1, pack(reply{errc::ok, 0, ~u64{0}})).first == u64{7} << 60);
  word_pair bits{phases, phases};
  for (const u64 result : results) {
    const word_pair value{result >> 62 << 60, result & low_bits(62)};
    store_pair(*wire++, value | (bits << 63 >> 1));
    bits >>= 1;
  }
}

}  // namespace usher::detail
