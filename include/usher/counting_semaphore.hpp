// A semaphore that kernels on any participant and host threads share.
#pragma once

#include <cstdint>

#include <usher/counting_semaphore_ref.hpp>
#include <usher/detail/object.hpp>

namespace usher {

/// A count of permits. Host threads call the operations of its ref on the object itself.
class counting_semaphore : private detail::object_holder, private counting_semaphore_ref {
 public:
  /// Creates the semaphore with up to 2^32 - 1 permits, or opens the one with this name.
  counting_semaphore(arbiter& owner, std::uint64_t permits, const object_name& name = {});

  /// The handle for kernels that run on `who`.
  [[nodiscard]] counting_semaphore_ref ref(const participant& who) const&;
  void ref(const participant& who) const&& = delete;

  /// The handle for host threads, for code that they share with kernels.
  [[nodiscard]] counting_semaphore_ref host_ref() const& { return *this; }
  void host_ref() const&& = delete;

  using counting_semaphore_ref::acquire;
  using counting_semaphore_ref::release;
  using counting_semaphore_ref::try_acquire;
  using counting_semaphore_ref::try_acquire_for;

 private:
  friend struct detail::access;
};

}  // namespace usher
