// A time limit that kernels can use.
#pragma once

#include <usher/detail/config.hpp>

#if !defined(__CUDACC_RTC__)
#include <chrono>
#endif

namespace usher {

/// A length of time. Host code passes any `std::chrono::duration` in its place.
class duration {
 public:
  /// No time.
  constexpr duration() = default;

#if !defined(__CUDACC_RTC__)
  /// Converts on the host. A negative length counts as zero.
  template <class Rep, class Period>
  constexpr duration(std::chrono::duration<Rep, Period> length)
      : duration{std::chrono::duration<double, std::nano>{length}.count()} {}
#endif

  /// `count` microseconds.
  USHER_HOST_DEVICE static constexpr duration microseconds(double count) {
    return duration{count * 1e3};
  }

  /// `count` milliseconds.
  USHER_HOST_DEVICE static constexpr duration milliseconds(double count) {
    return duration{count * 1e6};
  }

  /// `count` seconds.
  USHER_HOST_DEVICE static constexpr duration seconds(double count) {
    return duration{count * 1e9};
  }

  /// The length in nanoseconds, at most 2^62.
  [[nodiscard]] USHER_HOST_DEVICE constexpr detail::u64 in_nanoseconds() const { return length_; }

 private:
  // The cap keeps `now + length` from overflowing.
  USHER_HOST_DEVICE explicit constexpr duration(double length)
      : length_{length > 0 ? static_cast<detail::u64>(detail::smaller(length, 0x1p62)) : 0} {}

  detail::u64 length_ = 0;
};

}  // namespace usher
