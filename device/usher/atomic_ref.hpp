// The kernel's view of an atomic, and of an array of them.
#pragma once

#include <usher/detail/combine.hpp>
#include <usher/detail/crowd.hpp>
#include <usher/detail/posted_adds.hpp>
#include <usher/detail/shared_wait.hpp>
#include <usher/duration.hpp>

namespace usher {
namespace detail {

/// Where an `atomic` lives: contended calls combine.
template <class T>
struct single_location {
  binding at;

  [[nodiscard]] USHER_INLINE static u32 index() { return 0; }
  [[nodiscard]] USHER_INLINE cache_entry& cache() const {
    return *reinterpret_cast<cache_entry*>(at.state);
  }
  [[nodiscard]] USHER_INLINE reply run(atomic_op code, u64 operand, memory_order order) const {
    return update<T>(lanes::active(), at, code, operand, order);
  }
};

/// Where an element of an `atomic_array` lives: calls travel a warp at a time, and a crowd's adds
/// combine.
template <class T>
struct element_location {
  binding at;
  u32 element;
  u32 array_size;

  [[nodiscard]] USHER_INLINE u32 index() const { return element; }
  [[nodiscard]] USHER_INLINE cache_entry& cache() const {
    return reinterpret_cast<cache_entry*>(at.state)[element % array_cache_entries];
  }
  [[nodiscard]] USHER_INLINE reply run(atomic_op code, u64 operand, memory_order order) const {
    const auto call = [&](lanes present) {
      return call_scattered(present, at.to, code, {element, operand}, order);
    };
    if (code != atomic_op::add) return call(lanes::active());
    const add_form form = order == memory_order::relaxed ? add_form::relaxed : add_form::ordered;
    return add_to_element<T>(lanes::active(), at.to, {element, array_size, operand, form}, call);
  }
  [[nodiscard]] USHER_INLINE reply add(u64 operand) const {
    const auto post = [&](lanes present) {
      return reply{post_add<T>(present, at.to, element, operand, pairs_adds<T>(array_size))};
    };
    return add_to_element<T>(lanes::active(), at.to,
                             {element, array_size, operand, add_form::posted}, post);
  }
};

/// The operations of `atomic`, `atomic_ref` and an array's elements. Each is linearizable.
template <class T, class Location>
class atomic_operations {
  static_assert(is_scalar<T>, "usher's atomics hold a 32- or 64-bit integer, float or double");

 public:
  /// The type of the value.
  using value_type = T;

  /// The value.
  [[nodiscard]] USHER_INLINE T load(memory_order order = memory_order::seq_cst) const {
    return run(atomic_op::load, T{}, order);
  }

  /// A value that the atomic had within the last millisecond, and usually the last 50 µs, at the
  /// cost of a local read. It may miss the caller's own updates, and it orders nothing.
  [[nodiscard]] USHER_INLINE T load_cached() const {
    require(to(), prepare(where_.at));
    return from_bits<T>(read_cached(where_.cache(), where_.index(),
                                    [this] { return to_bits(load(memory_order::relaxed)); }));
  }

  /// Replaces the value.
  USHER_INLINE void store(T value, memory_order order = memory_order::seq_cst) const {
    run(atomic_op::exchange, value, order);
  }

  /// Replaces the value and returns the old one.
  USHER_INLINE T exchange(T value, memory_order order = memory_order::seq_cst) const {
    return run(atomic_op::exchange, value, order);
  }

  /// Stores `desired` if the value has the bits of `expected`; otherwise copies the value to
  /// `expected`. It never fails spuriously.
  USHER_INLINE bool compare_exchange(T& expected, T desired,
                                     memory_order order = memory_order::seq_cst) const {
    require_own_kind(to());
    const u64 wanted = to_bits(expected);
    const u64 next = to_bits(desired);
    const bool is_small = (wanted | next) >> 32 == 0;
    const op code = is_small ? atomic_op::compare_exchange_halves : atomic_op::compare_exchange;
    const operands mine{where_.index(), is_small ? wanted << 32 | next : wanted, next};
    const u64 old = require(to(), call_scattered(lanes::active(), to(), code, mine, order));
    expected = from_bits<T>(old);
    return old == wanted;
  }

  /// Adds, and returns the old value. Integers wrap.
  USHER_INLINE T fetch_add(T amount, memory_order order = memory_order::seq_cst) const {
    return run(atomic_op::add, amount, order);
  }

  /// Subtracts, and returns the old value. Integers wrap.
  USHER_INLINE T fetch_sub(T amount, memory_order order = memory_order::seq_cst) const {
    return run(atomic_op::add, negated(amount), order);
  }

  /// Keeps the smaller value, and returns the old one. A NaN loses to any number.
  USHER_INLINE T fetch_min(T value, memory_order order = memory_order::seq_cst) const {
    return run(atomic_op::min, value, order);
  }

  /// Keeps the larger value, and returns the old one. A NaN loses to any number.
  USHER_INLINE T fetch_max(T value, memory_order order = memory_order::seq_cst) const {
    return run(atomic_op::max, value, order);
  }

  /// Bitwise and, for integers. Returns the old value.
  USHER_INLINE T fetch_and(T bits, memory_order order = memory_order::seq_cst) const {
    return run_bitwise(atomic_op::bit_and, bits, order);
  }

  /// Bitwise or, for integers. Returns the old value.
  USHER_INLINE T fetch_or(T bits, memory_order order = memory_order::seq_cst) const {
    return run_bitwise(atomic_op::bit_or, bits, order);
  }

  /// Bitwise exclusive or, for integers. Returns the old value.
  USHER_INLINE T fetch_xor(T bits, memory_order order = memory_order::seq_cst) const {
    return run_bitwise(atomic_op::bit_xor, bits, order);
  }

  /// Waits until the value's bits differ from `old`, and returns that value. No notify is needed.
  USHER_INLINE T wait(T old, memory_order order = memory_order::seq_cst) const {
    for (;;) {
      const T seen = load(order);
      if (to_bits(seen) != to_bits(old)) return seen;
      require(to(), wait_for_change(to(), where_.index(), to_bits(old)));
    }
  }

  /// Waits at most `limit` for the value to differ from `old`: `ok`, which acquires, `timed_out`,
  /// or a fault.
  USHER_INLINE status wait_for(T old, duration limit) const {
    require_own_kind(to());
    const u64 deadline = deadline_after(limit.in_nanoseconds());
    const operands mine{where_.index(), to_bits(old)};
    return outcome(to(), call_and_wait(to(), atomic_op::wait, mine, deadline).code);
  }

 protected:
  atomic_operations() = default;
  USHER_INLINE explicit atomic_operations(const Location& where) : where_{where} {}

  [[nodiscard]] USHER_INLINE const Location& location() const { return where_; }

 private:
  friend struct access;

  [[nodiscard]] USHER_INLINE port to() const { return where_.at.to; }

  USHER_INLINE T run(atomic_op code, T operand, memory_order order) const {
    require_own_kind(to());
    return from_bits<T>(require(to(), where_.run(code, to_bits(operand), order)));
  }

  USHER_INLINE T run_bitwise(atomic_op code, T bits, memory_order order) const {
    static_assert(stl::is_integral_v<T>, "fetch_and, fetch_or and fetch_xor need an integer type");
    return run(code, bits, order);
  }

  Location where_{};
};

}  // namespace detail

/// One participant's handle on an `atomic<T>`. Copy it freely; any thread may call, from any
/// branch.
template <class T>
class atomic_ref : public detail::atomic_operations<T, detail::single_location<T>> {
 public:
  /// Refers to nothing, until a ref is assigned to it.
  atomic_ref() = default;

 private:
  friend struct detail::access;
  USHER_INLINE explicit atomic_ref(const detail::binding& at)
      : atomic_ref::atomic_operations{{at}} {}
};

template <class T>
class atomic_array_ref;

/// One element of an `atomic_array<T>`: every operation of an atomic, and `add`.
template <class T>
class atomic_element_ref : public detail::atomic_operations<T, detail::element_location<T>> {
 public:
  /// Adds, and waits only when thousands of adds are under way. It is visible once this participant
  /// has called `flush` or arrived at a barrier, and at the latest when `arbiter::wait` returns.
  USHER_INLINE void add(T amount) const {
    const detail::element_location<T>& where = this->location();
    detail::require_own_kind(where.at.to);
    // A post has no reply, and a host thread no participant to fail, so it looks for itself.
    if (!detail::on_gpu && where.at.to.host != 0 && detail::is_stale(where.at.to)) {
      detail::stop(where.at.to, errc::stale_ref);
    }
    detail::require(where.at.to, where.add(detail::to_bits(amount)));
  }

 private:
  friend class atomic_array_ref<T>;
  USHER_INLINE explicit atomic_element_ref(const detail::element_location<T>& where)
      : atomic_element_ref::atomic_operations{where} {}
};

/// One participant's handle on an `atomic_array<T>`.
template <class T>
class atomic_array_ref {
 public:
  /// Refers to nothing, until a ref is assigned to it.
  atomic_array_ref() = default;

  /// The number of elements.
  [[nodiscard]] USHER_INLINE detail::u64 size() const { return size_; }

  /// The element at `index`. An index past the end fails with `out_of_range`.
  USHER_INLINE atomic_element_ref<T> operator[](detail::u64 index) const {
    detail::require_index(at_.to, index, size_);
    return atomic_element_ref<T>{
        {at_, static_cast<detail::u32>(index), static_cast<detail::u32>(size_)}};
  }

  /// Waits until every earlier `add` of this participant has taken effect.
  USHER_INLINE void flush() const {
    detail::require_own_kind(at_.to);
    detail::require(at_.to, detail::flush_posts(at_.to));
    // The trip follows the adds to the machine that holds the array, and reports a stale ref.
    detail::require(
        at_.to, detail::call_scattered(detail::lanes::active(), at_.to, detail::atomic_op::load, {},
                                       memory_order::relaxed));
  }

 private:
  friend struct detail::access;
  USHER_INLINE atomic_array_ref(const detail::binding& at, detail::u64 size)
      : at_{at}, size_{size} {}

  detail::binding at_{};
  detail::u64 size_ = 0;
};

}  // namespace usher
