// The kernel's view of a tally.
//
// A participant's share is an array in its own memory, coded so that zero bytes are the identity of
// the reduction. A small one comes in several copies, over which the multiprocessors or threads are
// spread, since atomics on few words wait for one another. A large one may be followed by the bytes
// of tally_bytes.hpp.
#pragma once

#include <usher/detail/health.hpp>
#include <usher/detail/local_update.hpp>
#include <usher/detail/tally_bytes.hpp>
#include <usher/reduction.hpp>

namespace usher {
namespace detail {

struct share_shape {
  u32 size;
  u32 stride;  // from one copy to the next, in elements
  u8 copies;   // a power of two
  bool has_bytes;
  u16 plain_blocks;  // so many `byte_block`s of elements come first, and leave their bytes unused
};

}  // namespace detail

/// One participant's handle on a `tally<T>`. Copy it freely; any thread may call, from any branch.
template <class T>
class tally_ref {
  static_assert(detail::is_scalar<T>, "a tally holds a 32- or 64-bit integer, float or double");

 public:
  /// Refers to nothing, until a ref is assigned to it.
  tally_ref() = default;

  /// The number of elements.
  [[nodiscard]] USHER_INLINE detail::u64 size() const { return shape_.size; }

  /// Folds `value` into an element, by the tally's reduction. It costs about one atomic in the
  /// participant's own memory, and waits for no other thread. An index past the end fails with
  /// `out_of_range`.
  USHER_INLINE void accumulate(detail::u64 index, T value) const {
    using namespace detail;
    require_index(to_, index, (to_.gpu != 0) == on_gpu ? shape_.size : 0);
    const u32 copy = processor_identity() & (shape_.copies - 1U);
    word* const element = share_ + (copy * shape_.stride + static_cast<u32>(index));
    if (code_ != atomic_op::add) {
      const auto key = static_cast<word>(preference<T>(code_, to_bits(value)));
      update_element<atomic_op::max>(element, key, false);
    } else if constexpr (stl::is_integral_v<T>) {
      const auto amount = static_cast<word>(value);
      if (shape_.has_bytes && amount <= most_for_a_byte &&
          static_cast<u32>(index) >= shape_.plain_blocks * byte_block) {
        add_to_byte(share_, reinterpret_cast<u32*>(share_ + shape_.stride), static_cast<u32>(index),
                    static_cast<u32>(amount));
      } else {
        add(element, amount);
      }
    } else {
      update_element<atomic_op::add>(reinterpret_cast<T*>(element), value, false);
    }
  }

 private:
  friend struct detail::access;
  using word = detail::bits_type<T>;

  USHER_INLINE tally_ref(const detail::port& to, char* share, const detail::share_shape& shape,
                         detail::atomic_op code)
      : to_{to}, share_{reinterpret_cast<word*>(share)}, shape_{shape}, code_{code} {}

  detail::port to_{};
  word* share_ = nullptr;
  detail::share_shape shape_{};
  detail::atomic_op code_{};
};

}  // namespace usher
