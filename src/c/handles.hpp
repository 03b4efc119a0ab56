// What stands behind the handles of the C interface, and how its functions report failure.
#pragma once

#include <usher/usher.h>

#include <cstring>
#include <exception>
#include <memory>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include <usher/usher.hpp>

#include "runtime/runtime.hpp"

namespace usher::detail::c {

/// The first base of every handle, so that `usher_release` takes any.
struct handle {
  handle() = default;
  handle(const handle&) = delete;
  handle& operator=(const handle&) = delete;
  virtual ~handle() = default;
};

/// Keeps the exception in flight as the calling thread's last failure, and returns its code.
int note_failure() noexcept;
void forget_failure() noexcept;
void rethrow_any_failure();

template <class Work>
int guarded(Work work) noexcept {
  try {
    work();
    return 0;
  } catch (...) {
    return note_failure();
  }
}

/// The text lasts until the thread asks for another.
const char* as_text(const nlohmann::json& value);

template <class Ref>
u64 store_ref(const Ref& made, usher_ref& into) {
  static_assert(sizeof made <= sizeof into);
  std::memcpy(&into, static_cast<const void*>(&made), sizeof made);
  return sizeof made;
}

/// The size of a task or message once it is padded, as `stride_of` gives it.
constexpr u32 stride_for(u32 bytes) {
  if (bytes <= 8) return bytes <= 4 ? 4 : 8;
  return (bytes + 15) / 16 * 16;
}

/// The arguments of `usher_object_open`.
struct object_request {
  arbiter& owner;
  object_name name;
  std::string layout;
  u64 first;
  u64 second;

  [[nodiscard]] u32 element_bytes() const;

  /// What a queue and a mailbox have in common.
  [[nodiscard]] object_spec carrier_spec(const char* kind) const;
};

/// For a call that host threads cannot make.
const participant& require_participant(const usher_participant* who);

std::unique_ptr<usher_object> open_queue(const object_request& asked);

}  // namespace usher::detail::c

struct usher_arbiter final : usher::detail::c::handle {
  explicit usher_arbiter(usher::arbiter started)
      : process{usher::detail::access::live_runtime_of(started)}, arbiter{std::move(started)} {}

  std::shared_ptr<usher::detail::runtime> process;
  usher::arbiter arbiter;
};

struct usher_participant final : usher::detail::c::handle {
  explicit usher_participant(usher::participant attached) : who{std::move(attached)} {}

  [[nodiscard]] usher::detail::backend& backend() const {
    return *usher::detail::access::backend_of(who);
  }

  usher::participant who;
};

/// Each kind overrides what it has. The rest is `unsupported`.
struct usher_object : usher::detail::c::handle {
  virtual uint64_t ref(const usher_participant* who, uint64_t party, usher_ref& into) = 0;
  virtual void* data(const usher_participant* who);
  virtual void transfer(const usher_participant* who, int how, uint64_t first, uint64_t count,
                        void* elements);
  virtual uint64_t command(int what, uint64_t value);
};
