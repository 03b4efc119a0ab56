// Accesses to two cells at once, from an even one on, for processors with AVX2. They tear no word.
#pragma once

#include <usher/detail/protocol.hpp>

#include "support/processor.hpp"

#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
#include <immintrin.h>

namespace usher::detail {

using four_words [[gnu::vector_size(32)]] = u64;

inline bool has_four_words() { return __builtin_cpu_supports("avx2"); }

[[gnu::target("avx2")]] inline four_words load_two(const line* from) {
  four_words two;
  asm volatile("vmovdqa %1, %0"
               : "=x"(two)
               : "m"(*reinterpret_cast<const __m256i*>(from))
               : "memory");
  return two;
}

[[gnu::target("avx2")]] inline void store_two(line* to, four_words two) {
  asm volatile("vmovdqa %1, %0" : "=m"(*reinterpret_cast<__m256i*>(to)) : "x"(two) : "memory");
}

/// Writes past the cache, and so need not fetch the line first. It may overtake other stores.
[[gnu::target("avx2")]] inline void stream_two(line* to, four_words two) {
  asm volatile("vmovntdq %1, %0" : "=m"(*reinterpret_cast<__m256i*>(to)) : "x"(two) : "memory");
}

[[gnu::target("avx2")]] inline u64 union_of(four_words all) {
  return all[0] | all[1] | all[2] | all[3];
}

}  // namespace usher::detail
#endif
