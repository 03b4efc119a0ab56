// Uses the public API alone, and compiles as CUDA or as plain C++.
#include "doctor/usher_check.hpp"

#include <atomic>
#include <chrono>
#include <future>
#include <thread>
#include <usher/usher.hpp>

namespace usher::doctor {
namespace {

using steady = std::chrono::steady_clock;
using counter = usher::atomic<std::uint64_t>;

// Both measurements are sized by time, since a trip takes a thousand times longer when the arbiter
// must share a core.
constexpr std::chrono::milliseconds timing_span{50};
constexpr std::chrono::milliseconds race_span{200};

struct add_ones {
  usher::atomic_ref<std::uint64_t> total;
  std::uint64_t adds;

  USHER_HOST_DEVICE void operator()(std::size_t /*index*/) const {
    for (std::uint64_t i = 0; i < adds; ++i) total.fetch_add(1, usher::memory_order::relaxed);
  }
};

usher::participant attach(usher::arbiter& arbiter, place where) {
  if (where == host) return arbiter.attach_cpu(1);
#if defined(__CUDACC__)
  return arbiter.attach_gpu(where);
#else
  throw driver_error{"built without the CUDA toolkit"};
#endif
}

// A lone caller has nobody to combine with, so each of its adds is one trip.
double measure_round_trip_us(usher::arbiter& arbiter, usher::participant& participant) {
  constexpr std::uint64_t most_trips = 1 << 20;
  counter total{arbiter, 0};
  const auto time_trips = [&](std::uint64_t trips) {
    const auto start = steady::now();
    participant.launch(1, add_ones{total.ref(participant), trips});
    arbiter.wait();
    return std::chrono::duration<double, std::micro>{steady::now() - start};
  };
  time_trips(1);  // Loads the kernel.
  for (std::uint64_t trips = 256;; trips *= 2) {
    const auto elapsed = time_trips(trips);
    if (elapsed >= timing_span || trips >= most_trips) {
      return elapsed.count() / static_cast<double>(trips);
    }
  }
}

// Adds from a host thread for as long as it lives.
class rival {
 public:
  explicit rival(counter& total)
      : adds_{std::async(std::launch::async, [this, &total] {
          std::uint64_t adds = 0;
          do {
            total.fetch_add(1);
            ++adds;
            std::this_thread::yield();
          } while (!stopping_.load(std::memory_order_relaxed));
          return adds;
        })} {}

  ~rival() { stopping_.store(true, std::memory_order_relaxed); }

  /// Returns the number of adds, or throws what the thread threw.
  std::uint64_t stop() {
    stopping_.store(true, std::memory_order_relaxed);
    return adds_.get();
  }

 private:
  std::atomic<bool> stopping_{false};
  std::future<std::uint64_t> adds_;  // Last, so that it joins the thread before the flag goes.
};

}  // namespace

usher_result check_usher(place where) {
  usher::arbiter arbiter;
  usher::participant participant = attach(arbiter, where);
  usher_result result;
  result.where = where;
  result.round_trip_us = measure_round_trip_us(arbiter, participant);

  const std::size_t callers = where == host ? 256 : 100'000;
  counter total{arbiter, 0};
  rival host_thread{total};
  const auto end = steady::now() + race_span;
  do {
    participant.launch(callers, add_ones{total.ref(participant), 1});
    arbiter.wait();
    result.issued += callers;
  } while (steady::now() < end);
  result.issued += host_thread.stop();
  result.counted = total.load();
  return result;
}

}  // namespace usher::doctor
