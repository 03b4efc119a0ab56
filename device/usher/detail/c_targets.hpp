// What a call of the C interface acts on: each kind turns the call's words into a ref of C++.
#pragma once

#include <usher/detail/range_cursor.hpp>
#include <usher/device.cuh>

namespace usher::detail {

struct shared_rows {
  template <class T>
  USHER_INLINE static const T* of(const exchange_view<T>& view) {
    return view.rows_;
  }
};

namespace c {

/// The arguments of every call. `index` picks an element, a party or a participant.
struct words {
  const void* ref;
  u64 index;
  u64 a;
  u64 b;
  u64 c;
};

/// A task or a message of this many bytes, once padded.
template <u32 Bytes>
struct alignas(Bytes < 16 ? Bytes : 16) item {
  u32 parts[Bytes / 4];
};

/// What a launch gives each thread. Its address is the ref of the kind `team`.
struct frame {
  team all;
  u64 open_cursors = 0;
};

template <class T>
USHER_INLINE T& at_address(u64 address) {
  return *reinterpret_cast<T*>(address);
}

/// Every ref begins with its port.
USHER_INLINE port port_of(const words& x) { return *static_cast<const port*>(x.ref); }

/// Ends a thread whose function has failed. On a CPU, the function's language keeps the reason.
[[noreturn]] USHER_INLINE void end_by_callback([[maybe_unused]] port to) {
#if defined(__CUDA_ARCH__)
  stop(to, errc::kernel_fault);
#else
  throw errc::kernel_fault;
#endif
}

/// A function of the other language's, which returns 1 unless it has failed.
struct callback {
  port to;
  u64 function;
  u64 context;

  USHER_INLINE void operator()(const void* first, const void* second) const {
    const auto run = reinterpret_cast<u64 (*)(u64, u64, u64)>(function);
    if (run(context, reinterpret_cast<u64>(first), reinterpret_cast<u64>(second)) != 1)
      end_by_callback(to);
  }
};

template <class T>
struct message_handler {
  callback run;
  USHER_INLINE void operator()(const T& message) const { run(&message, nullptr); }
};

template <class T, class Ref>
struct target {
  using value_type = T;
  USHER_INLINE static Ref& of(const words& x) {
    return *static_cast<Ref*>(const_cast<void*>(x.ref));
  }
};

template <class T, class Ref>
struct element_target {
  using value_type = T;
  USHER_INLINE static auto of(const words& x) { return target<T, Ref>::of(x)[x.index]; }
};

/// The kinds, by the names that `usher_find_call` takes.
namespace kinds {

template <class T>
using atomic = target<T, atomic_ref<T>>;
template <class T>
using atomic_array = target<T, atomic_array_ref<T>>;
template <class T>
using atomic_element = element_target<T, atomic_array_ref<T>>;
template <class T>
using local_buffer = target<T, local_buffer_ref<T>>;
template <class T>
using tally = target<T, tally_ref<T>>;
template <class T>
using mutex = target<T, mutex_ref>;
template <class T>
using mutex_element = element_target<T, mutex_array_ref>;
template <class T>
using counting_semaphore = target<T, counting_semaphore_ref>;
template <class T>
using barrier = target<T, barrier_ref>;
template <class T>
using exchange = target<T, exchange_ref<T>>;
template <class T>
using work_range = target<T, work_range_ref>;
template <class T>
using work_queue = target<T, work_queue_ref<T>>;
template <class T>
using worker = target<T, usher::worker<T>>;
template <class T>
using producer = target<T, producer_ref<T>>;
template <class T>
using mailbox = target<T, mailbox_ref<T>>;
template <class T>
using sender = target<T, mailbox_phase<T, const message_handler<T>>>;
template <class T>
using team = target<T, usher::team>;

template <class T>
struct local_element {
  using value_type = T;
  USHER_INLINE static local_atomic_ref<T> of(const words& x) {
    return local_buffer<T>::of(x).at(x.index);
  }
};

}  // namespace kinds
}  // namespace c
}  // namespace usher::detail
