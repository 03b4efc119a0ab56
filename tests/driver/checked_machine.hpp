// What the tests against the stand-in driver share.
#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <memory>
#include <thread>

#include <usher/usher.hpp>

#include "driver/stand_in.hpp"
#include "support/catch.hpp"

namespace driver_test {

using namespace std::chrono_literals;
using usher::errc;

/// Installs a machine. At its end, no rule may have been broken and nothing may be left, so declare
/// it before the arbiter.
class checked_machine {
 public:
  explicit checked_machine(const stand_in::machine& wanted) { stand_in::install(wanted); }
  explicit checked_machine(std::size_t cards, int version = 13000)
      : checked_machine{{std::vector<stand_in::card>(cards), version}} {}

  ~checked_machine() {                    // NOLINT(bugprone-exception-escape): CHECK does not throw
    CHECK(stand_in::violations() == "");  // NOLINT(readability-container-size-empty): prints them
    CHECK(stand_in::live_resources() == 0);
  }

  checked_machine(const checked_machine&) = delete;
  checked_machine& operator=(const checked_machine&) = delete;
};

/// Work in a stream, which runs until `finish` or the end of the scope.
class work {
 public:
  explicit work(CUstream stream) : number_{stand_in::enqueue(stream)} {}
  ~work() { finish(); }
  work(const work&) = delete;
  work& operator=(const work&) = delete;

  void finish() const { stand_in::finish(number_); }
  [[nodiscard]] bool precedes(CUstream stream) const { return stand_in::follows(stream, number_); }

 private:
  int number_;
};

/// Ends watched work while its watcher is held up with the result of an earlier query.
inline void finish_unseen(const work& running) {
  const auto is_held = std::make_shared<std::promise<void>>();
  const std::future<void> held = is_held->get_future();
  stand_in::before_next("return of cuEventQuery", [is_held] {
    is_held->set_value();
    std::this_thread::sleep_for(30ms);
  });
  CHECK(held.wait_for(20s) == std::future_status::ready);
  running.finish();
}

/// Whether `holds` comes to be true.
inline bool comes_true(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!holds() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
  return holds();
}

/// What `cudaSetDevice` does.
inline void set_device(int device) {
  CUcontext context = nullptr;
  REQUIRE(cuDevicePrimaryCtxRetain(&context, device) == CUDA_SUCCESS);
  REQUIRE(cuCtxSetCurrent(context) == CUDA_SUCCESS);
}

inline std::shared_ptr<CUstream_st> make_stream(unsigned flags = CU_STREAM_NON_BLOCKING) {
  CUstream stream = nullptr;
  REQUIRE(cuStreamCreate(&stream, flags) == CUDA_SUCCESS);
  return {stream, cuStreamDestroy};
}

/// `attach_all`, as a file that nvcc compiles has it.
inline std::vector<usher::participant> attach_cards(usher::arbiter& arbiter) {
  return arbiter.attach_all<usher::detail::cuda_compiler>();
}

/// The error that `body` throws, or one with `errc::ok`.
inline usher::error error_from(const std::function<void()>& body) {
  try {
    body();
  } catch (const usher::error& cause) {
    return cause;
  }
  return {errc::ok, ""};
}

inline bool says(const usher::error& cause, const std::string& words) {
  UNSCOPED_INFO(cause.what());
  return std::string{cause.what()}.find(words) != std::string::npos;
}

/// Whether `who.wait()` lasts until `running` has finished, and no longer.
inline bool wait_covers(const usher::participant& who, const work& running) {
  std::future<void> waiting = std::async(std::launch::async, [&] { who.wait(); });
  const bool held = waiting.wait_for(30ms) == std::future_status::timeout;
  running.finish();
  waiting.get();
  return held;
}

/// Starts `body` on a thread of its own, and says whether it returned. If not, it may be blocked
/// by something that the caller releases before it lets go of `call`.
inline bool returns(std::future<void>& call, std::function<void()> body) {
  call = std::async(std::launch::async, std::move(body));
  return call.wait_for(20s) == std::future_status::ready;
}

}  // namespace driver_test
