// What the arbiter's hot loops ask of the processor, in each compiler's words.
#pragma once

#include <cstdint>

#include <usher/detail/platform.hpp>

#if defined(_MSC_VER)
#include <intrin.h>
#endif

// Older versions of clang do not define GCC's macro.
#if defined(__SANITIZE_THREAD__)
#define USHER_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define USHER_THREAD_SANITIZER
#endif
#endif

// On x86-64 a plain vector access is as ordered as a scalar one and does not tear a word, and it
// halves the stores that queue up behind a line that the GPU is polling. ThreadSanitizer needs the
// other.
#if defined(__GNUC__) && defined(__x86_64__) && !defined(USHER_THREAD_SANITIZER)
#define USHER_VECTOR_CELLS
#endif

// Clang unrolls by itself, and warns where a sanitizer keeps it from following the pragma.
#if defined(__GNUC__) && !defined(__clang__)
#define USHER_UNROLL_4 _Pragma("GCC unroll 4")
#define USHER_UNROLL_8 _Pragma("GCC unroll 8")
#define USHER_UNROLL_16 _Pragma("GCC unroll 16")
#else
#define USHER_UNROLL_4
#define USHER_UNROLL_8
#define USHER_UNROLL_16
#endif

namespace usher::detail {

#if defined(USHER_VECTOR_CELLS) && defined(__GNUC__)
using word_pair [[gnu::vector_size(16)]] = u64;

inline word_pair load_pair(const line& from) {
  word_pair value;
  asm volatile("movdqa %1, %0" : "=x"(value) : "m"(from) : "memory");
  return value;
}

inline void store_pair(line& to, word_pair value) {
  asm volatile("movdqa %1, %0" : "=m"(to) : "x"(value) : "memory");
}
#else
struct word_pair {
  u64 first;
  u64 second;

  u64 operator[](u32 which) const { return which == 0 ? first : second; }
  word_pair operator^(word_pair other) const {
    return {first ^ other.first, second ^ other.second};
  }
  word_pair operator|(word_pair other) const {
    return {first | other.first, second | other.second};
  }
  word_pair operator+(word_pair other) const {
    return {first + other.first, second + other.second};
  }
  word_pair& operator|=(word_pair other) { return *this = *this | other; }
};

inline word_pair load_pair(const line& from) { return bit_cast<word_pair>(wire_load(&from)); }
inline void store_pair(line& to, word_pair value) { wire_store(&to, bit_cast<line>(value)); }
#endif

/// An address to prefetch, which need not be that of any object.
inline const void* bytes_after(const void* start, u64 bytes) {
  return reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(start) + bytes);
}

inline void prefetch([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address);
#elif defined(_M_X64)
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#endif
}

/// Stops short of the nearest cache, which can wait for only a few lines at a time.
inline void prefetch_from_afar([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address, 0, 2);
#elif defined(_M_X64)
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T1);
#endif
}

inline void prefetch_to_write([[maybe_unused]] const void* address) {
#if defined(__GNUC__) && defined(__x86_64__)
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#elif defined(__GNUC__)
  __builtin_prefetch(address, 1);
#elif defined(_M_X64)
  _m_prefetchw(address);
#endif
}

}  // namespace usher::detail
