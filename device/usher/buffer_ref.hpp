// The kernel's view of pinned data.
#pragma once

#include <usher/detail/health.hpp>

namespace usher {

/// One participant's address for a `buffer<T>`. Accesses are plain loads and stores over the bus:
/// order them with a lock, barrier, queue or atomic, and use no CUDA atomic on them.
template <class T>
class buffer_ref {
 public:
  /// Refers to nothing, until a ref is assigned to it.
  buffer_ref() = default;

  /// The first element, for access without a check.
  [[nodiscard]] USHER_INLINE T* data() const { return data_; }

  /// The number of elements.
  [[nodiscard]] USHER_INLINE detail::u64 size() const { return size_; }

  /// The element at `index`. An index past the end fails with `out_of_range`.
  USHER_INLINE T& operator[](detail::u64 index) const {
    detail::require_index(to_, index, size_);
    return data_[index];
  }

 private:
  friend struct detail::access;
  USHER_INLINE buffer_ref(const detail::port& to, T* data, detail::u64 size)
      : to_{to}, data_{data}, size_{size} {}

  detail::port to_{};
  T* data_ = nullptr;
  detail::u64 size_ = 0;
};

}  // namespace usher
