// A barrier across participants.
#pragma once

#include <cstdint>

#include <usher/barrier_ref.hpp>
#include <usher/detail/object.hpp>

namespace usher {

/// A reusable barrier. A party is one thread, or one whole team. Host threads call the operations
/// of `barrier_ref` on the object itself.
class barrier : private detail::object_holder, private barrier_ref {
 public:
  /// Creates a barrier for 1 to 2^20 parties, or opens the one with this name.
  barrier(arbiter& owner, std::uint64_t parties, const object_name& name = {});

  /// The handle for kernels that run on `who`. From now on, the barrier breaks if `who` fails.
  [[nodiscard]] barrier_ref ref(const participant& who) const&;
  void ref(const participant& who) const&& = delete;

  /// The handle for host threads, for code that they share with kernels.
  [[nodiscard]] barrier_ref host_ref() const& { return *this; }
  void host_ref() const&& = delete;

  using barrier_ref::arrive_and_reduce;
  using barrier_ref::arrive_and_wait;

 private:
  friend struct detail::access;
};

}  // namespace usher
