// The calls of the C interface on refs, for GPUs and CPUs alike. docs/c.md gives their arguments.
#pragma once

#include <usher/detail/c_targets.hpp>

namespace usher::detail::c {

template <class Kind>
USHER_INLINE auto value_in(u64 bits) {
  return from_bits<typename Kind::value_type>(bits);
}

template <class Kind>
USHER_INLINE const auto& item_at(u64 address) {
  return at_address<const typename Kind::value_type>(address);
}

template <class Choice>
USHER_INLINE Choice choice_in(const words& x, Choice last) {
  if (x.b > static_cast<u64>(last)) stop(port_of(x), errc::invalid_argument);
  return static_cast<Choice>(x.b);
}

USHER_INLINE memory_order order_in(const words& x) { return choice_in(x, memory_order::seq_cst); }
USHER_INLINE reduction reduction_in(const words& x) { return choice_in(x, reduction::max); }

USHER_INLINE duration limit_in(u64 nanoseconds) {
  return duration::microseconds(static_cast<double>(nanoseconds) / 1e3);
}

/// An ordinary outcome as a truth value. A fault ends the call, as it does a plain one.
USHER_INLINE u64 truth_of(const words& x, status got) {
  if (got.failed()) stop(port_of(x), got.code());
  return got ? 1 : 0;
}

/// A number that must not wrap round to a valid one on its way into 32 bits.
USHER_INLINE unsigned narrowed(u64 index) {
  return static_cast<unsigned>(smaller(index, low_bits(32)));
}

namespace calls {

#define USHER_CALL(name) \
  template <class Kind>  \
  USHER_INLINE u64 name(const words& x)

#define USHER_UPDATE_CALL(name) \
  USHER_CALL(name) { return to_bits(Kind::of(x).name(value_in<Kind>(x.a), order_in(x))); }

// A call that has nothing to return.
#define USHER_PLAIN_CALL(name, ...) \
  USHER_CALL(name) {                \
    Kind::of(x).name(__VA_ARGS__);  \
    return 0;                       \
  }

USHER_CALL(load) { return to_bits(Kind::of(x).load(order_in(x))); }
USHER_CALL(load_cached) { return to_bits(Kind::of(x).load_cached()); }
USHER_PLAIN_CALL(store, value_in<Kind>(x.a), order_in(x))
USHER_UPDATE_CALL(exchange)
USHER_UPDATE_CALL(fetch_add)
USHER_UPDATE_CALL(fetch_sub)
USHER_UPDATE_CALL(fetch_min)
USHER_UPDATE_CALL(fetch_max)
USHER_UPDATE_CALL(fetch_and)
USHER_UPDATE_CALL(fetch_or)
USHER_UPDATE_CALL(fetch_xor)
USHER_UPDATE_CALL(wait)
USHER_CALL(wait_for) {
  return truth_of(x, Kind::of(x).wait_for(value_in<Kind>(x.a), limit_in(x.b)));
}

/// Returns what the value was.
USHER_CALL(compare_exchange) {
  auto seen = value_in<Kind>(x.a);
  if constexpr (requires { Kind::of(x).load_cached(); }) {
    Kind::of(x).compare_exchange(seen, value_in<Kind>(x.c), order_in(x));
  } else {
    Kind::of(x).compare_exchange_strong(seen, value_in<Kind>(x.c), order_in(x));
  }
  return to_bits(seen);
}

USHER_PLAIN_CALL(add, value_in<Kind>(x.a))
USHER_PLAIN_CALL(flush, )
USHER_PLAIN_CALL(accumulate, x.index, value_in<Kind>(x.a))

/// The address of the first element, if the one at `index` exists.
USHER_CALL(data) {
  static_cast<void>(Kind::of(x)[x.index]);
  return reinterpret_cast<u64>(Kind::of(x).data());
}

USHER_CALL(check) {
  require_index(port_of(x), x.index, x.a);
  return 0;
}

USHER_PLAIN_CALL(lock, )
USHER_PLAIN_CALL(unlock, )
USHER_CALL(try_lock) { return truth_of(x, Kind::of(x).try_lock()); }
USHER_CALL(try_lock_for) { return truth_of(x, Kind::of(x).try_lock_for(limit_in(x.b))); }
USHER_PLAIN_CALL(acquire, )
USHER_PLAIN_CALL(release, x.a)
USHER_CALL(try_acquire) { return truth_of(x, Kind::of(x).try_acquire()); }
USHER_CALL(try_acquire_for) { return truth_of(x, Kind::of(x).try_acquire_for(limit_in(x.b))); }

USHER_CALL(rank) { return Kind::of(x).rank(); }
USHER_CALL(size) { return Kind::of(x).size(); }
USHER_PLAIN_CALL(sync, )

// In the calls that take a team, `c` is its address, or zero for the calling thread alone.

USHER_CALL(arrive_and_wait) {
  x.c == 0 ? Kind::of(x).arrive_and_wait() : Kind::of(x).arrive_and_wait(at_address<team>(x.c));
  return 0;
}

USHER_CALL(arrive_and_reduce) {
  const auto mine = value_in<Kind>(x.a);
  if (x.c == 0) return to_bits(Kind::of(x).arrive_and_reduce(mine, reduction_in(x)));
  return to_bits(Kind::of(x).arrive_and_reduce(at_address<team>(x.c), mine, reduction_in(x)));
}

USHER_CALL(next_round) {
  const auto& meeting = at_address<barrier_ref>(x.a);
  if (x.c == 0) return Kind::of(x).next_round(meeting);
  return Kind::of(x).next_round(at_address<team>(x.c), meeting);
}

/// Shares the `b` values at `a`, and returns the address of all parties' rows.
USHER_CALL(share) {
  const team& all = at_address<team>(x.c);
  const auto* const values = &item_at<Kind>(x.a);
  if (x.b != Kind::of(x).width()) stop(port_of(x), errc::mismatch);
  all.sync();
  return reinterpret_cast<u64>(
      shared_rows::of(Kind::of(x).share(all, [values](u64 i) { return values[i]; })));
}

USHER_PLAIN_CALL(reduce, at_address<team>(x.c),
                 at_address<local_buffer_ref<typename Kind::value_type>>(x.a), reduction_in(x))

/// `a` is room for a cursor. A thread that ends before its cursor has would lose indices, so its
/// team counts those that are open.
USHER_CALL(begin) {
  static_assert(sizeof(range_cursor) <= 64);
  new (&at_address<char>(x.a)) range_cursor{Kind::of(x), x.b};
  if (x.c != 0) ++at_address<frame>(x.c).open_cursors;
  return 0;
}

USHER_CALL(next) {
  const u64 index = at_address<range_cursor>(x.a).next(Kind::of(x));
  if (index == never && x.c != 0) --at_address<frame>(x.c).open_cursors;
  return index;
}

USHER_CALL(abandon) {
  abandon_range(port_of(x));
  return 0;
}

USHER_PLAIN_CALL(cancel, )
USHER_PLAIN_CALL(push, item_at<Kind>(x.a))
USHER_PLAIN_CALL(push_to, narrowed(x.index), item_at<Kind>(x.a))
USHER_PLAIN_CALL(push_local, item_at<Kind>(x.a))
USHER_PLAIN_CALL(push_next, item_at<Kind>(x.a))
USHER_PLAIN_CALL(send, narrowed(x.index), item_at<Kind>(x.a))

USHER_CALL(drain) {
  using task = typename Kind::value_type;
  const callback run{port_of(x), x.a, x.c};
  const auto visit = [run](const task& one, worker<task>& helper) { run(&one, &helper); };
  return static_cast<u64>(Kind::of(x).drain_for(limit_in(x.b), visit));
}

/// Here `index` is the team, `a` produces and `b` handles.
USHER_CALL(deliver) {
  using message = typename Kind::value_type;
  const callback produce{port_of(x), x.a, x.c};
  const message_handler<message> handle{{port_of(x), x.b, x.c}};
  return Kind::of(x).deliver(
      at_address<team>(x.index),
      [produce](mailbox_phase<message, const message_handler<message>>& out) {
        produce(nullptr, &out);
      },
      handle);
}

#undef USHER_PLAIN_CALL
#undef USHER_UPDATE_CALL
#undef USHER_CALL

}  // namespace calls

/// Runs one thread of a launch: `body(team, arguments)` returns 1 unless it has failed.
template <class Body>
USHER_INLINE void run_thread(const team& all, port to, Body body, const void* arguments) {
  frame mine{all};
  if (body(reinterpret_cast<u64>(&mine), reinterpret_cast<u64>(arguments)) != 1)
    end_by_callback(to);
  if (mine.open_cursors != 0) stop(to, errc::not_finished);
}

/// The types, by the codes that `usher_find_call` takes.
namespace types {
using i4 = i32;
using u4 = u32;
using i8 = i64;
using u8 = u64;
using f4 = float;
using f8 = double;
template <u32 Bytes>
using v = item<Bytes>;
}  // namespace types

}  // namespace usher::detail::c

/// Defines a device function with C linkage for one call, as in `(my_add, atomic, fetch_add, u8)`.
/// The type of a task is written `v<16>`. Link it with link-time optimization.
#define USHER_DEFINE_CALL(symbol, kind, call, type)                                           \
  extern "C" __device__ usher::detail::u64 symbol(const void* ref, usher::detail::u64 index,  \
                                                  usher::detail::u64 a, usher::detail::u64 b, \
                                                  usher::detail::u64 c) {                     \
    namespace u = usher::detail::c;                                                           \
    return u::calls::call<u::kinds::kind<u::types::type>>({ref, index, a, b, c});             \
  }

/// Defines a kernel for `usher_launch_kernel`, around the device function `body`. Its parameters
/// are the participant's ref, and `bytes` of arguments.
#define USHER_DEFINE_KERNEL(symbol, body, bytes)                                                 \
  extern "C" __device__ usher::detail::u64 body(usher::detail::u64, usher::detail::u64);         \
  extern "C" __global__ void symbol(usher::detail::port to,                                      \
                                    const __grid_constant__ usher::detail::c::item<bytes> all) { \
    usher::detail::c::run_thread(usher::detail::team_on(usher::team::grid(), to, nullptr), to,   \
                                 body, &all);                                                    \
  }
