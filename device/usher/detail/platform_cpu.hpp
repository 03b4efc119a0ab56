// The CPU form of the platform layer: each thread is a block and a warp of one. See platform.hpp.
#pragma once

#include <usher/detail/config.hpp>

#if !defined(__CUDA_ARCH__)

#include <atomic>
#include <bit>
#include <chrono>
#include <exception>
#include <thread>

#if defined(_MSC_VER)
#include <intrin.h>
#endif

#define USHER_BLOCK_SHARED

namespace usher::detail {

inline constexpr bool on_gpu = false;
inline constexpr u32 warp_width = 1;
inline constexpr u32 most_warps_in_block = 1;

USHER_INLINE char* in_global_memory(char* address) { return address; }

template <class... Each>
USHER_INLINE void keep_in_memory(Each&... /*each*/) {}

template <class Word>
using same = std::type_identity_t<Word>;

template <class Word>
USHER_INLINE Word load(const Word* p) {
  return std::atomic_ref<Word>{*const_cast<Word*>(p)}.load(std::memory_order_acquire);
}

template <class Word>
USHER_INLINE void store(Word* p, same<Word> value) {
  std::atomic_ref<Word>{*p}.store(value, std::memory_order_release);
}

USHER_INLINE line load(const line* p) { return {load(&p->first), load(&p->second)}; }

USHER_INLINE void store(line* p, line value) {
  store(&p->first, value.first);
  store(&p->second, value.second);
}

template <class Word>
USHER_INLINE Word load_acquire(const Word* p) {
  return load(p);
}

template <class Word>
USHER_INLINE void store_release(Word* p, same<Word> value) {
  store(p, value);
}

template <class Word>
USHER_INLINE Word wire_load(const Word* p) {
  return load(p);
}

template <class Word>
USHER_INLINE void wire_store(Word* p, same<Word> value) {
  store(p, value);
}

template <class Word>
USHER_INLINE Word wire_load_acquire(const Word* p) {
  return load(p);
}

USHER_INLINE u32 load_settled(const u32* p) { return load(p); }

template <class Word>
USHER_INLINE bool compare_swap(Word* p, same<Word> expected, same<Word> desired) {
  return std::atomic_ref<Word>{*p}.compare_exchange_strong(expected, desired);
}

template <class Word>
USHER_INLINE Word fetch_add(Word* p, same<Word> operand) {
  return std::atomic_ref<Word>{*p}.fetch_add(operand);
}

template <class Word>
USHER_INLINE Word fetch_add_acquire(Word* p, same<Word> operand) {
  return fetch_add(p, operand);
}

template <class Word>
USHER_INLINE void add(Word* p, same<Word> operand) {
  fetch_add(p, operand);
}

template <class Word>
USHER_INLINE Word exchange(Word* p, same<Word> operand) {
  return std::atomic_ref<Word>{*p}.exchange(operand);
}

template <class Change>
USHER_INLINE u64 fetch_change(u64* p, Change change) {
  u64 old = load(p);
  while (!compare_swap(p, old, change(old))) old = load(p);
  return old;
}

USHER_INLINE u64 fetch_max(u64* p, u64 operand) {
  return fetch_change(p, [operand](u64 old) { return larger(old, operand); });
}

USHER_INLINE u64 fetch_add_double(u64* p, u64 operand) {
  return fetch_change(p, [operand](u64 old) {
    return bit_cast<u64>(bit_cast<double>(old) + bit_cast<double>(operand));
  });
}

USHER_INLINE u64 fetch_or(u64* p, u64 operand) { return std::atomic_ref{*p}.fetch_or(operand); }
USHER_INLINE u64 fetch_xor(u64* p, u64 operand) { return std::atomic_ref{*p}.fetch_xor(operand); }

USHER_INLINE void fence_local() {}
USHER_INLINE void fence_local_in_order() {
  static std::atomic<u32> order;  // every such fence updates it, which puts them in one order
  ++order;
}
USHER_INLINE void fence_system() {}

USHER_INLINE u64 now() {
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now().time_since_epoch();
  return static_cast<u64>(time.count());
}

USHER_INLINE u32 cycles() {
#if defined(__GNUC__) && defined(__x86_64__)
  return static_cast<u32>(__builtin_ia32_rdtsc());
#elif defined(_M_X64)
  return static_cast<u32>(__rdtsc());
#else
  return static_cast<u32>(now() * 2);
#endif
}

USHER_INLINE void relax() {
#if defined(__GNUC__) && defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(_M_X64)
  _mm_pause();
#endif
}

USHER_INLINE void spin_for(u32 /*count*/) {}

void sleep_microseconds(u32 count);  // defined in the library

/// Spins, then yields, then sleeps: the thread waited for may need this core.
USHER_INLINE void nap(u32 rounds, u32 /*nanoseconds*/) {
  if (rounds < 48) {
    relax();
  } else if (rounds < 1024) {
    std::this_thread::yield();
  } else {
    sleep_microseconds(smaller(rounds - 1000, 500U));
  }
}

USHER_INLINE int exceptions_in_flight() { return std::uncaught_exceptions(); }

USHER_INLINE u32 count_bits(u32 mask) { return static_cast<u32>(std::popcount(mask)); }
USHER_INLINE u32 highest_bit(u32 mask) { return 31U - static_cast<u32>(std::countl_zero(mask)); }

struct block {
  USHER_INLINE static u32 size() { return 1; }
  USHER_INLINE static u32 rank() { return 0; }
  USHER_INLINE static u32 count() { return 1; }
  USHER_INLINE static u32 fetch_add(u32* counter, u32 amount) {
    return detail::fetch_add(counter, amount);
  }
  USHER_INLINE static void add(u64* counter, u64 amount) { detail::add(counter, amount); }
  USHER_INLINE static u32 load(const u32* counter) { return detail::load(counter); }
  USHER_INLINE static void store(u32* counter, u32 value) { detail::store(counter, value); }
  USHER_INLINE static void fence() {}
  USHER_INLINE static u32 sync_count(bool flag) { return flag ? 1 : 0; }
};

// These are defined in the library. A process may hold several copies of it, one in each plugin, so
// only the identity, which comes from the system, is sure to differ between two live threads.
u64 cpu_thread_identity();
u64 cpu_thread_number();  // counts from 1, which spreads threads evenly
bool is_participant_thread();

USHER_INLINE bool in_launched_work() { return is_participant_thread(); }
USHER_INLINE u64 thread_identity() { return cpu_thread_identity(); }
USHER_INLINE u32 warp_identity() { return static_cast<u32>(cpu_thread_number()); }
USHER_INLINE u32 processor_identity() { return warp_identity(); }
USHER_INLINE bool shares_scheduler() { return false; }

struct lanes {
  static constexpr u32 mask = 1;

  USHER_INLINE static lanes active() { return {}; }
  USHER_INLINE static lanes here() { return {}; }
  USHER_INLINE static lanes full() { return {}; }
  USHER_INLINE static u32 lane() { return 0; }
  USHER_INLINE static void sync() {}
  USHER_INLINE static u32 ballot(bool flag) { return flag ? 1 : 0; }
  USHER_INLINE static lanes match(u64 /*key*/) { return {}; }

  template <class Word>
  USHER_INLINE static Word shuffle(Word value, u32 /*from*/) {
    return value;
  }
};

using whole_warp = lanes;

}  // namespace usher::detail

#endif
