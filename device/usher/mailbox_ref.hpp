// The kernel's view of a mailbox.
#pragma once

#include <usher/detail/callable.hpp>
#include <usher/detail/mailbox_phase.hpp>
#include <usher/team.hpp>

namespace usher {

/// One party's handle on a `mailbox<T>`. What a thread wrote to buffers before it sent a message is
/// visible to that message's handler, and what any party wrote in a phase is visible after it.
template <class T>
class mailbox_ref {
  static_assert(detail::stl::is_trivially_copyable_v<T>, "a message must be trivially copyable");
  static_assert(sizeof(T) <= detail::max_message_bytes, "a message may have at most 256 bytes");

 public:
  /// Refers to nothing, until a ref is assigned to it.
  mailbox_ref() = default;

  /// This party's number, from 0.
  [[nodiscard]] USHER_INLINE unsigned party() const { return port_.me; }

  /// The number of parties.
  [[nodiscard]] USHER_INLINE unsigned parties() const { return port_.shape.parties; }

  /// Runs one phase. Every thread of every party's team calls this, and runs `produce(out)`, which
  /// may call `out.send(party, message)` any number of times. Each message is passed to
  /// `handle(message)` once, on some thread of that party, possibly inside one of its `send`s. It
  /// returns when all have been handled, with the number that all parties sent.
  template <class Produce, class Handle>
  USHER_INLINE detail::u64 deliver(const team& all, Produce&& produce, Handle&& handle) const {
    using phase = detail::mailbox_phase<T, detail::stl::remove_reference_t<Handle>>;
    static_assert(detail::takes<Handle, const T&>, "deliver needs a handler that takes a const T&");
    return phase::run(port_, all.block_, all.blocks_, produce, handle);
  }

 private:
  friend struct detail::access;
  USHER_INLINE explicit mailbox_ref(const detail::mailbox_port& port) : port_{port} {}

  detail::mailbox_port port_{};
};

}  // namespace usher
