// The GPU form of the platform layer. See platform.hpp.
#pragma once

#include <usher/detail/config.hpp>

#if defined(__CUDA_ARCH__)

// Declares memory that the threads of a block share.
#define USHER_BLOCK_SHARED __shared__

namespace usher::detail {

inline constexpr bool on_gpu = true;
inline constexpr u32 warp_width = 32;
inline constexpr u32 most_warps_in_block = 32;

// Inline PTX rather than cuda::atomic_ref: it has the two-word accesses, names the global space,
// and keeps <cuda/atomic> out of every user's build.
USHER_INLINE u64 global(const void* address) { return __cvta_generic_to_global(address); }

/// Tells the compiler the space of a pointer that it read from memory.
USHER_INLINE char* in_global_memory(char* address) {
  __builtin_assume(__isGlobal(address));
  return address;
}

/// Gives variables a place on the stack, from which they are read anew after each call or shared
/// access. So they hold no register meanwhile. See "Registers" in docs/architecture.md.
template <class... Each>
USHER_INLINE void keep_in_memory(Each&... each) {
  const auto escape = [](const void* address) { asm volatile("" ::"l"(address) : "memory"); };
  (escape(static_cast<const void*>(&each)), ...);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types.
#define USHER_ACCESSES(type, bits, reg)                                                            \
  USHER_INLINE type load(const type* p) {                                                          \
    type v;                                                                                        \
    asm volatile("ld.relaxed.gpu.global.b" bits " %0, [%1];"                                       \
                 : "=" reg(v)                                                                      \
                 : "l"(global(p))                                                                  \
                 : "memory");                                                                      \
    return v;                                                                                      \
  }                                                                                                \
  USHER_INLINE type load_acquire(const type* p) {                                                  \
    type v;                                                                                        \
    asm volatile("ld.acquire.gpu.global.b" bits " %0, [%1];"                                       \
                 : "=" reg(v)                                                                      \
                 : "l"(global(p))                                                                  \
                 : "memory");                                                                      \
    return v;                                                                                      \
  }                                                                                                \
  USHER_INLINE void store(type* p, type v) {                                                       \
    asm volatile("st.relaxed.gpu.global.b" bits " [%0], %1;" ::"l"(global(p)), reg(v) : "memory"); \
  }                                                                                                \
  USHER_INLINE void store_release(type* p, type v) {                                               \
    asm volatile("st.release.gpu.global.b" bits " [%0], %1;" ::"l"(global(p)), reg(v) : "memory"); \
  }                                                                                                \
  USHER_INLINE bool compare_swap(type* p, type expected, type desired) {                           \
    type v;                                                                                        \
    asm volatile("atom.acquire.gpu.global.cas.b" bits " %0, [%1], %2, %3;"                         \
                 : "=" reg(v)                                                                      \
                 : "l"(global(p)), reg(expected), reg(desired)                                     \
                 : "memory");                                                                      \
    return v == expected;                                                                          \
  }                                                                                                \
  USHER_INLINE void add(type* p, type v) {                                                         \
    asm volatile("red.relaxed.gpu.global.add.u" bits " [%0], %1;" ::"l"(global(p)), reg(v)         \
                 : "memory");                                                                      \
  }
USHER_ACCESSES(u32, "32", "r")
USHER_ACCESSES(u64, "64", "l")
#undef USHER_ACCESSES

#define USHER_UPDATE(name, order, instruction, type, reg)                  \
  USHER_INLINE type name(type* p, type operand) {                          \
    type v;                                                                \
    asm volatile("atom." order ".gpu.global." instruction " %0, [%1], %2;" \
                 : "=" reg(v)                                              \
                 : "l"(global(p)), reg(operand)                            \
                 : "memory");                                              \
    return v;                                                              \
  }
USHER_UPDATE(fetch_add, "relaxed", "add.u32", u32, "r")
USHER_UPDATE(fetch_add, "relaxed", "add.u64", u64, "l")
// A fence after the add would wait for all of the thread's stores, which an acquire has no need of.
USHER_UPDATE(fetch_add_acquire, "acquire", "add.u32", u32, "r")
USHER_UPDATE(fetch_add_acquire, "acquire", "add.u64", u64, "l")
USHER_UPDATE(exchange, "relaxed", "exch.b32", u32, "r")
USHER_UPDATE(exchange, "relaxed", "exch.b64", u64, "l")
USHER_UPDATE(fetch_max, "relaxed", "max.u64", u64, "l")
USHER_UPDATE(fetch_or, "relaxed", "or.b64", u64, "l")
USHER_UPDATE(fetch_xor, "relaxed", "xor.b64", u64, "l")
#undef USHER_UPDATE
// NOLINTEND(bugprone-macro-parentheses)

/// Adds to a word that holds the bits of a double.
USHER_INLINE u64 fetch_add_double(u64* p, u64 operand) {
  return bit_cast<u64>(atomicAdd(reinterpret_cast<double*>(p), bit_cast<double>(operand)));
}

/// A load that the multiprocessor's own cache may answer, for words that change once.
USHER_INLINE u32 load_settled(const u32* p) {
  u32 v;
  asm volatile("ld.relaxed.cta.global.b32 %0, [%1];" : "=r"(v) : "l"(global(p)) : "memory");
  return v;
}

#define USHER_LOAD_LINE(name, how)                          \
  USHER_INLINE line name(const line* p) {                   \
    line v;                                                 \
    asm volatile("ld." how ".global.v2.b64 {%0, %1}, [%2];" \
                 : "=l"(v.first), "=l"(v.second)            \
                 : "l"(global(p))                           \
                 : "memory");                               \
    return v;                                               \
  }
USHER_LOAD_LINE(load, "relaxed.gpu")
USHER_LOAD_LINE(load_acquire, "acquire.gpu")
USHER_LOAD_LINE(wire_load, "relaxed.sys")
USHER_LOAD_LINE(wire_load_acquire, "acquire.sys")
#undef USHER_LOAD_LINE

USHER_INLINE void store(line* p, line v) {
  asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};" ::"l"(global(p)), "l"(v.first),
               "l"(v.second)
               : "memory");
}

USHER_INLINE void wire_store(line* p, line v) {
  asm volatile("st.relaxed.sys.global.v2.b64 [%0], {%1, %2};" ::"l"(global(p)), "l"(v.first),
               "l"(v.second)
               : "memory");
}

USHER_INLINE u64 wire_load(const u64* p) {
  u64 v;
  asm volatile("ld.relaxed.sys.global.b64 %0, [%1];" : "=l"(v) : "l"(global(p)) : "memory");
  return v;
}

USHER_INLINE void wire_store(u64* p, u64 v) {
  asm volatile("st.relaxed.sys.global.b64 [%0], %1;" ::"l"(global(p)), "l"(v) : "memory");
}

USHER_INLINE void fence_local() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
USHER_INLINE void fence_local_in_order() { asm volatile("fence.sc.gpu;" ::: "memory"); }
USHER_INLINE void fence_system() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

/// Nanoseconds on a clock that the whole participant shares.
USHER_INLINE u64 now() {
  u64 t;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t));
  return t;
}

/// A cheap count of a few per nanosecond, for pacing only.
USHER_INLINE u32 cycles() {
  u32 t;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(t));
  return t;
}

/// Waits without giving way. A nap this short would last much longer than it was meant to.
USHER_INLINE void spin_for(u32 count) {
  for (const u32 start = cycles(); cycles() - start < count;) {
  }
}

/// Gives way for about `nanoseconds`. A long wait polls more slowly.
USHER_INLINE void nap(u32 rounds, u32 nanoseconds) {
  const u32 length = nanoseconds + smaller(rounds >> 8, 64U) * 128;
  if (length != 0) __nanosleep(length);
}

USHER_INLINE int exceptions_in_flight() { return 0; }
USHER_INLINE bool in_launched_work() { return true; }

USHER_INLINE u32 count_bits(u32 mask) { return static_cast<u32>(__popc(mask)); }

/// The position of the highest set bit of a mask that has one.
USHER_INLINE u32 highest_bit(u32 mask) { return 31U - static_cast<u32>(__clz(mask)); }

USHER_INLINE char* dynamic_shared_memory() {
  extern __shared__ line usher_dynamic_shared_memory[];
  return reinterpret_cast<char*>(usher_dynamic_shared_memory);
}

struct block {
  USHER_INLINE static u32 size() { return blockDim.x * blockDim.y * blockDim.z; }
  USHER_INLINE static u32 rank() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  }
  USHER_INLINE static u32 index() {
    return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  }
  USHER_INLINE static u32 count() { return gridDim.x * gridDim.y * gridDim.z; }
  /// Adds to a counter in memory that the block shares.
  USHER_INLINE static u32 fetch_add(u32* counter, u32 amount) { return atomicAdd(counter, amount); }
  USHER_INLINE static void add(u64* counter, u64 amount) {
    atomicAdd(reinterpret_cast<unsigned long long*>(counter), amount);
  }
  /// Reads such a counter afresh.
  USHER_INLINE static u32 load(const u32* counter) {
    return *static_cast<const volatile u32*>(counter);
  }
  USHER_INLINE static void store(u32* counter, u32 value) {
    *static_cast<volatile u32*>(counter) = value;
  }
  /// Orders this thread's accesses, as the rest of the block sees them.
  USHER_INLINE static void fence() { asm volatile("fence.acq_rel.cta;" ::: "memory"); }
  /// Waits for the block, and counts the threads that are still alive and passed true.
  USHER_INLINE static u32 sync_count(bool flag) {
    return static_cast<u32>(__syncthreads_count(flag));
  }
};

/// Tells this thread from the others of its kernel. Never zero, and below 2^63.
USHER_INLINE u64 thread_identity() { return (u64{block::index()} << 11 | block::rank()) + 1; }

/// Differs between neighbouring warps, to spread them over slots.
USHER_INLINE u32 warp_identity() {
  return block::index() * ((block::size() + 31) / 32) + block::rank() / 32;
}

/// Equal for threads that run close together.
USHER_INLINE u32 processor_identity() {
  u32 id;
  asm("mov.u32 %0, %%smid;" : "=r"(id));
  return id;
}

/// False for one of the places that each of a multiprocessor's schedulers has for a warp. It is
/// only a hint, and can change when a kernel is preempted.
USHER_INLINE bool shares_scheduler() {
  constexpr u32 schedulers = 4;
  u32 id;
  asm volatile("mov.u32 %0, %%warpid;" : "=r"(id));
  return id >= schedulers;
}

/// Some lanes of one warp. Every member makes each collective call.
struct lanes {
  u32 mask;

  /// The lanes that happen to be here together.
  USHER_INLINE static lanes active() { return with_this_lane(__activemask()); }

  /// Changes no bit, but makes the mask depend on the lane. Otherwise ptxas 13.0 takes it for the
  /// same in all lanes that run together. That is false once the lanes of two groups meet after a
  /// sleep, and a leader then passes a collective without its members, which wait for ever.
  USHER_INLINE static lanes with_this_lane(u32 members) { return {members | 1U << lane()}; }

  USHER_INLINE static u32 lane() {
    u32 id;
    asm("mov.u32 %0, %%laneid;" : "=r"(id));
    return id;
  }

  USHER_INLINE void sync() const { __syncwarp(mask); }
  USHER_INLINE u32 ballot(bool flag) const { return __ballot_sync(mask, flag); }
  USHER_INLINE lanes match(u64 key) const { return with_this_lane(__match_any_sync(mask, key)); }

  template <class Word>
  USHER_INLINE Word shuffle(Word value, u32 from) const {
    return __shfl_sync(mask, value, static_cast<int>(from));
  }
};

/// All lanes of this warp that the block has. Its collectives name all 32, since they wait for no
/// lane that has ended or never began. With a mask that is not a constant, ptxas would put a slow
/// test of convergence before each.
struct whole_warp {
  u32 mask;

  USHER_INLINE static whole_warp full() { return {~0U}; }

  USHER_INLINE static whole_warp here() {
    const u32 count = block::size() - (block::rank() & ~31U);
    return {count >= 32 ? ~0U : (1U << count) - 1};
  }

  USHER_INLINE static u32 lane() { return lanes::lane(); }
  USHER_INLINE static void sync() { __syncwarp(); }
  USHER_INLINE static u32 ballot(bool flag) { return __ballot_sync(~0U, flag); }
  USHER_INLINE static lanes match(u64 key) { return lanes{~0U}.match(key); }

  template <class Word>
  USHER_INLINE static Word shuffle(Word value, u32 from) {
    return __shfl_sync(~0U, value, static_cast<int>(from));
  }
};

}  // namespace usher::detail

#endif
