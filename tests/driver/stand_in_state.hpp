// The books of the stand-in driver. One mutex guards them all.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "driver/stand_in.hpp"

// The driver's handles point at these.
struct CUstream_st {
  CUcontext context = nullptr;
  bool blocking = false;  // takes turns with its context's legacy stream
  bool capturing = false;
  std::set<int> work{};  // all that it holds or waits for
  bool queried = false;
};

struct CUctx_st {
  int device = 0;
  unsigned processors = 0;
  bool green = false;
  bool destroyed = false;
  std::multiset<std::thread::id> current_on{};
  CUstream_st legacy{};
  std::map<std::thread::id, CUstream_st> per_thread{};
};

struct CUevent_st {
  CUcontext context = nullptr;
  std::set<int> work{};
};

namespace stand_in {

struct allocation {
  CUcontext context;
  std::size_t bytes;
};

struct pinning {
  allocation range;
  bool portable;
};

struct books {
  machine installed;
  std::string violations;
  std::list<CUctx_st> contexts;
  std::map<int, CUcontext> primaries;
  std::list<CUstream_st> streams;
  std::list<CUevent_st> events;
  std::map<CUdeviceptr, allocation> memory;
  std::map<void*, pinning> pinned;
  std::set<int> running;
  std::set<int> faulted_cards;
  std::map<std::string, std::function<void()>> pauses;
  std::size_t queries_of_events = 0;
  int last_work = 0;
  int captures = 0;
  CUdeviceptr next_address = CUdeviceptr{1} << 56;
};

/// Holds the books for the length of one call.
class driver_call {
 public:
  explicit driver_call(const char* name);

  books* operator->() const;

  /// Notes a broken rule, and returns `result`.
  CUresult refuse(const char* why, CUresult result = CUDA_ERROR_INVALID_CONTEXT) const;

  /// For a call that CUDA forbids beside a capture, unless its thread is in relaxed mode.
  [[nodiscard]] CUresult check_capture() const;

  /// The same, for a call that needs a current context too.
  [[nodiscard]] CUresult check_context_and_capture() const;

 private:
  const char* name_;
  std::unique_lock<std::mutex> lock_;
};

/// The calling thread's context, or null.
CUcontext current();

}  // namespace stand_in
