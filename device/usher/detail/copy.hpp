// Tasks and messages as bytes, and how a group of lanes copies them.
#pragma once

#include <usher/detail/group.hpp>

namespace usher::detail {

/// A task or a message, padded so that it moves in whole words.
template <class T>
struct alignas(sizeof(T) <= 4    ? 4
               : sizeof(T) <= 8  ? 8
               : alignof(T) < 16 ? 16
                                 : alignof(T)) padded {
  T task;
};

template <class T>
inline constexpr u32 stride_of = static_cast<u32>(sizeof(padded<T>));

template <u32 Bytes>
struct alignas(Bytes) piece {
  u32 words[Bytes / 4];
};

/// Neighbouring lanes copy neighbouring pieces, with four loads in flight to hide the bus. A lane's
/// pieces lie a constant step apart, which spares the registers of three pairs of addresses.
template <u32 Bytes, class Lanes>
USHER_INLINE void copy_pieces(Lanes group, char* to, const char* from, u32 bytes) {
  if (!on_gpu && is_alone(group)) {
    memcpy(to, from, bytes);
    return;
  }
  constexpr u32 step = stl::is_same_v<Lanes, solo> ? 1 : 32;
  const u32 count = bytes / Bytes;
  USHER_NO_UNROLL
  for (u32 column = rank_in(group); column < step; column += size_of(group)) {
    USHER_NO_UNROLL
    for (u32 i = column; i < count; i += 4 * step) {
      auto* target = reinterpret_cast<piece<Bytes>*>(to) + i;
      const auto* source = reinterpret_cast<const piece<Bytes>*>(from) + i;
      piece<Bytes> held[4] = {};
      USHER_UNROLL
      for (u32 k = 0; k < 4 * step; k += step) {
        if (k < count - i) held[k / step] = source[k];
      }
      USHER_UNROLL
      for (u32 k = 0; k < 4 * step; k += step) {
        if (k < count - i) target[k] = held[k / step];
      }
    }
  }
}

/// Copies `count` padded tasks.
template <class Lanes>
USHER_INLINE void copy_padded(Lanes group, char* to, const char* from, u32 count, u32 stride) {
  if (stride >= 16) {
    copy_pieces<16>(group, to, from, count * stride);
  } else {
    copy_pieces<4>(group, to, from, count * stride);
  }
}

/// Copies between two places in global memory that both start a piece of 16 bytes, and have room
/// for the rest of the last.
template <class Lanes>
USHER_INLINE void copy_aligned(Lanes group, char* to, const char* from, u32 bytes) {
  copy_pieces<16>(group, in_global_memory(to), in_global_memory(const_cast<char*>(from)),
                  (bytes + 15) / 16 * 16);
}

/// The same, out of line.
template <class Lanes>
USHER_OUTLINE void copy_block(Lanes group, char* to, const char* from, u32 bytes) {
  copy_aligned(group, to, from, bytes);
}

USHER_OUTLINE void copy_large_task(char* to, const char* from, u32 bytes) {
  copy_pieces<16>(solo{}, to, from, bytes);
}

/// One lane copies one padded task.
USHER_INLINE void copy_one(char* to, const char* from, u32 stride) {
  if (!on_gpu) {
    memcpy(to, from, stride);
  } else if (stride == 4) {
    *reinterpret_cast<u32*>(to) = *reinterpret_cast<const u32*>(from);
  } else if (stride == 8) {
    *reinterpret_cast<piece<8>*>(to) = *reinterpret_cast<const piece<8>*>(from);
  } else {
    copy_large_task(to, from, stride);
  }
}

}  // namespace usher::detail
