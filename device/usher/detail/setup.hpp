// An object's state in a participant is set up by its first caller, so that creating an object
// calls no CUDA function and cannot block behind a running kernel.
#pragma once

#include <usher/detail/health.hpp>

namespace usher::detail {

/// Fills the state with lines of {`pattern`, 0}, or waits for the thread that does.
USHER_OUTLINE errc set_up(binding at, u64 pattern) {
  u32* word = &at.to.self->objects[directory_index(at.to.handle)];
  const u32 in_progress = at.serial | 1;
  for (waiter wait;;) {
    const u32 seen = load_acquire(word);  // pairs with the store_release below
    if (seen == at.serial) return errc::ok;
    if (seen > in_progress) return errc::stale_ref;
    if ((seen & 1) == 0 && compare_swap(word, seen, in_progress)) {
      // The memory of an object that is gone may belong to another by now.
      const errc cause = is_stale(at.to) ? errc::stale_ref : errc::ok;
      if (cause == errc::ok) {
        auto* lines = reinterpret_cast<line*>(at.state);
        for (u32 i = 0; i < at.zeroed / sizeof(line); ++i) store(&lines[i], line{pattern, 0});
      }
      store_release(word, cause == errc::ok ? at.serial : seen);
      return cause;
    }
    if (const errc cause = wait.pause(at.to, 2000); cause != errc::ok) return cause;
  }
}

/// This needs no acquire: the state is only reached by device-scope accesses, which depend on it.
USHER_INLINE bool is_set_up(const binding& at) {
  return load_settled(&at.to.self->objects[directory_index(at.to.handle)]) == at.serial;
}

/// The first step of every call on an object that has local state.
USHER_INLINE errc prepare(const binding& at, u64 pattern = 0) {
  require_own_kind(at.to);
  return is_set_up(at) ? errc::ok : set_up(at, pattern);
}

}  // namespace usher::detail
