// Compiler differences: nvcc, NVRTC and a plain C++ compiler.
#pragma once

#include <usher/version.hpp>

// MSVC gives the standard in a macro of its own.
#if __cplusplus <= 201703L && !(defined(_MSVC_LANG) && _MSVC_LANG > 201703L)
#if defined(__CUDACC__)
#error "usher needs C++20: compile with -std=c++20, and in CMake leave CMAKE_CUDA_STANDARD unset"
#else
#error "usher needs C++20: compile with -std=c++20, or in CMake link to usher::usher"
#endif
// A compiler goes on after #error, and buries it under others. It does stop at a missing header.
#include <usher/stopped_by_the_error_above>
#endif

#if defined(__CUDACC_RTC__)
#include <cuda/std/cstdint>
#include <cuda/std/type_traits>
#else
#include <cstdint>
#include <cstring>
#include <new>
#include <type_traits>
#endif

#if defined(__CUDACC__)
#if !defined(__CUDACC_VER_MAJOR__)
#error "usher's kernels need nvcc or NVRTC, not clang: in CMake, set CMAKE_CUDA_COMPILER to nvcc"
#elif __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1204
#error "usher needs CUDA 12.4 or newer"
#endif
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#error "usher needs compute capability 7.5 or newer: compile with -arch=sm_75 or above"
#endif
/// Marks a function that runs on GPU and CPU participants alike. Empty without a CUDA compiler.
#define USHER_HOST_DEVICE __host__ __device__
#else
#define USHER_HOST_DEVICE
#endif

#if defined(__CUDA_ARCH__)
#define USHER_INLINE __host__ __device__ __forceinline__
// Slow paths stay out of line, so that they cost the caller's kernel few registers. They are
// static, or else with -rdc ptxas could not fit them to a caller's __launch_bounds__. So this
// is for free functions only.
#define USHER_OUTLINE static __host__ __device__ __noinline__ inline
#define USHER_UNROLL _Pragma("unroll")
#define USHER_NO_UNROLL _Pragma("unroll 1")
#else
#define USHER_INLINE USHER_HOST_DEVICE inline
#define USHER_OUTLINE USHER_HOST_DEVICE inline
#define USHER_UNROLL
#define USHER_NO_UNROLL
#endif

namespace usher::detail {

#if defined(__CUDACC_RTC__)
namespace stl = ::cuda::std;
#else
namespace stl = ::std;
#endif

using u8 = stl::uint8_t;
using u16 = stl::uint16_t;
using u32 = stl::uint32_t;
using u64 = stl::uint64_t;
using i32 = stl::int32_t;
using i64 = stl::int64_t;

/// Lets the library reach the private parts of public types.
struct access;

template <class T>
USHER_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
USHER_INLINE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

USHER_INLINE constexpr u64 low_bits(u32 count) { return (u64{1} << count) - 1; }

template <class To, class From>
USHER_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), static_cast<const void*>(&from), sizeof(To));
  return to;
}

/// Two words that travel in one access. Only each word is atomic, not the pair.
struct alignas(16) line {
  u64 first;
  u64 second;

  USHER_INLINE friend constexpr bool operator==(line a, line b) {
    return a.first == b.first && a.second == b.second;
  }
};

}  // namespace usher::detail
