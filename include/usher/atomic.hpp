// Atomics that kernels on any participant and host threads share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include <usher/atomic_ref.hpp>
#include <usher/detail/large_vector.hpp>
#include <usher/detail/object.hpp>

namespace usher {

/// A 32- or 64-bit integer, float or double. Host threads call the operations of `atomic_ref` on
/// the object itself.
template <class T>
class atomic : private detail::object_holder,
               public detail::atomic_operations<T, detail::single_location<T>> {
 public:
  /// Creates the atomic, or opens the one with this name.
  explicit atomic(arbiter& owner, T initial = T{}, const object_name& name = {})
      : object_holder{
            owner,
            name,
            {.kind = "atomic", .type = detail::scalar_of<T>, .initial = detail::to_bits(initial)}},
        atomic::atomic_operations{{object_.host()}} {}

  /// The handle for kernels that run on `who`.
  [[nodiscard]] atomic_ref<T> ref(const participant& who) const& {
    return detail::access::make<atomic_ref<T>>(object_.bind(who));
  }
  void ref(const participant& who) const&& = delete;

 private:
  friend struct detail::access;
};

/// Up to 2^31 atomics. They live in the arbiter's ordinary memory, which is used only once touched.
template <class T>
class atomic_array {
  static_assert(detail::is_scalar<T>,
                "usher's atomics hold a 32- or 64-bit integer, float or double");

 public:
  /// Creates `size` elements equal to `initial`, or opens the array with this name.
  atomic_array(arbiter& owner, std::uint64_t size, T initial = T{}, const object_name& name = {})
      : object_{owner,
                name,
                {.kind = "atomic_array",
                 .type = detail::scalar_of<T>,
                 .size = size,
                 .initial = detail::to_bits(initial)}} {}

  /// The handle for kernels that run on `who`.
  [[nodiscard]] atomic_array_ref<T> ref(const participant& who) const& {
    return detail::access::make<atomic_array_ref<T>>(object_.bind(who), size());
  }
  void ref(const participant& who) const&& = delete;

  /// The number of elements.
  [[nodiscard]] std::uint64_t size() const { return object_.spec().size; }

  /// The element at `index`, for host threads.
  atomic_element_ref<T> operator[](std::uint64_t index) const { return host_ref()[index]; }

  /// Waits until every earlier `add` of this process's host threads has taken effect.
  void flush() const { host_ref().flush(); }

  /// Loads the elements from `first` on, many to a trip. Each load is atomic; the whole is not.
  void copy_to(std::span<T> values, std::uint64_t first = 0) const {
    require_range(first, values.size(), "copy_to");
    object_.read({detail::atomic_op::load, first}, std::as_writable_bytes(values));
  }

  /// Stores `values` from index `first` on, in the same way, and wakes those who wait for a change.
  void copy_from(std::span<const T> values, std::uint64_t first = 0) const {
    require_range(first, values.size(), "copy_from");
    object_.write({detail::atomic_op::exchange, first}, std::as_bytes(values));
  }

  /// Stores `value` in every element, all at one moment, and gives a large array's memory back.
  void fill(T value) const {
    object_.write({detail::atomic_op::fill, 0, detail::to_bits(value)}, {});
  }

  /// Every element, as `copy_to` loads them.
  [[nodiscard]] std::vector<T> to_vector() const {
    std::vector<T> values = detail::large_vector<T>(size());
    copy_to(values);
    return values;
  }

 private:
  friend struct detail::access;

  void require_range(std::uint64_t first, std::uint64_t count, const char* call) const {
    if (first > size() || count > size() - first) object_.fail(errc::out_of_range, call);
  }

  [[nodiscard]] atomic_array_ref<T> host_ref() const {
    return detail::access::make<atomic_array_ref<T>>(object_.host(), size());
  }

  detail::object object_;
};

}  // namespace usher
