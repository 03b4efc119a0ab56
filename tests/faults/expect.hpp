// Errors that must arrive within the promised time.
#pragma once

#include "support/checks.hpp"
#include "support/stage.hpp"

namespace test {

/// Within this, `wait()` reports a failure: see docs/guarantees.md.
inline constexpr double promised_seconds = 2;

/// For what must end, but has no promised time. It is half the rig's `heartbeat_limit`, which would
/// end a wait that noticed nothing else.
inline constexpr double hang_seconds = 30;

/// The error that `body`, a call of `wait()`, throws. It must do so within the promised time.
inline usher::error prompt_error_from(const std::function<void()>& body) {
  const stopwatch clock;
  usher::error thrown = error_from(body);
  INFO(thrown.what());
  CHECK(clock.seconds() < promised_seconds);
  return thrown;
}

inline usher::error error_of_wait(rig& rig) {
  return prompt_error_from([&] { rig.arbiter.wait(); });
}

/// Starts every kind of wait that there is, one on each participant, none of which can end.
/// The rig needs `waiting_sizes`. It returns once the arbiter knows of them.
void start_endless_waits(rig& rig, stage& stage);

inline const std::vector<unsigned> waiting_sizes{1, 1, 1, 1, 2, 2, 2, 2};

}  // namespace test
