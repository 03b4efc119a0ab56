// A lock that many threads may share, or one may hold alone.
#pragma once

#include <shared_mutex>

namespace usher::detail {

/// MinGW sets a `std::shared_mutex` up on its first use, and if two threads come to that together,
/// one goes on without the lock. So a gate has had its first use before another thread can see it.
class gate : public std::shared_mutex {
 public:
  gate() {
    lock();
    unlock();
  }
};

}  // namespace usher::detail
