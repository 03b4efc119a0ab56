// What every owner has in common: an entry in the arbiter's directory, and state in participants.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <typeinfo>

#include <usher/arbiter.hpp>
#include <usher/detail/arithmetic.hpp>
#include <usher/detail/callable.hpp>
#include <usher/detail/local_state.hpp>
#include <usher/object_name.hpp>

namespace usher::detail {

enum class object_kind : u8 {
  atomic,
  atomic_array,
  mutex,
  mutex_array,
  counting_semaphore,
  barrier,
  buffer,
  work_range,
  work_queue,
};

/// What an object is. Two that share a name must agree on all of it but `initial`.
struct object_spec {
  object_kind kind{};
  scalar type{};
  u32 element_bytes = 0;
  u64 size = 1;  // elements, locks, parties, indices, or a queue's capacity
  u64 initial = 0;
  u64 type_hash = 0;
  u64 pinned_bytes = 0;  // of a queue's chunks
};

/// FNV-1a, which every process and machine computes alike.
constexpr u64 hash_text(std::string_view text) {
  u64 hash = 0xcbf2'9ce4'8422'2325;
  for (const char c : text) hash = (hash ^ static_cast<u8>(c)) * 0x100'0000'01b3;
  return hash;
}

template <class T>
u64 type_hash() {
#if defined(__cpp_rtti)
  return hash_text(typeid(T).name());
#else
  return 0;  // matches any type of the same size
#endif
}

class object {
 public:
  object(arbiter& owner, const object_name& name, const object_spec& spec);
  object(object&& other) noexcept = default;
  object& operator=(object&& other) noexcept = default;

  /// Another hold on the same object.
  [[nodiscard]] object share() const { return object{state_}; }

  [[nodiscard]] bool was_moved() const { return !state_; }

  /// The object as host threads reach it.
  [[nodiscard]] const binding& host() const;

  /// The object as a participant reaches it. The first call for each one sets memory aside.
  [[nodiscard]] binding bind(const participant& who) const;

  /// The object's pinned memory, at the address that `who`, or the host, uses.
  [[nodiscard]] char* pinned(const participant* who = nullptr) const;

  /// How many bytes of state `bind` set aside.
  [[nodiscard]] std::size_t state_bytes(const participant* who) const;

  /// Copies out what the object's service reports. Returns false if it is on another machine.
  bool inspect(u64 first, std::span<std::byte> into) const;

  [[nodiscard]] const object_spec& spec() const;
  [[nodiscard]] const runtime& owner() const;
  [[nodiscard]] u64 team_limit() const;

  /// Warps and CPU threads attached so far, estimated over all machines.
  [[nodiscard]] u64 attached_workers() const;

  [[noreturn]] void fail(errc code, std::string_view detail) const;

  class state;

 private:
  [[nodiscard]] state& live() const;

  explicit object(std::shared_ptr<state> shared);

  std::shared_ptr<state> state_;
};

/// Passes a host thread's function to code that is compiled for the device too, without nvcc
/// asking for a device form of it.
template <class Function>
struct on_host {
  Function& function;

  template <class... Arguments>
    requires takes<Function, Arguments...>
  USHER_HOST_DEVICE void operator()([[maybe_unused]] Arguments&&... arguments) const {
#if !defined(__CUDA_ARCH__)
    function(std::forward<Arguments>(arguments)...);
#endif
  }
};

/// A base that holds the object, for owners whose other base is built from it.
class object_holder {
 protected:
  object_holder(arbiter& owner, const object_name& name, const object_spec& spec)
      : object_{owner, name, spec} {}

  friend struct access;
  object object_;
};

}  // namespace usher::detail
