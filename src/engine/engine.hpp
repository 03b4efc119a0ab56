// The arbiter's thread: the poll loop, its heartbeat, and its rest.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <usher/arbiter_options.hpp>

#include "engine/hub.hpp"

namespace usher::detail {

/// Letters for or from one machine.
struct mail_bag {
  u32 machine = 0;
  byte_vector letters{};
};

class engine {
 public:
  /// Starts the thread, with seat 0 taken.
  engine(region& shared, const arbiter_options& options, neighbours tree);
  ~engine();

  /// Has the arbiter's thread run a command of the library's own. One thread's commands run in
  /// order. It never blocks.
  void submit(std::function<void(hub&)> command);

  /// The next bag of letters for another machine. Only one thread may call this.
  std::optional<mail_bag> collect_mail();

  /// Keeps the thread on the cores near these and earlier devices, if the options ask for that.
  void move_near(const std::vector<unsigned>& cores);

  /// For tests: the thread stops, heartbeat and all, as if it were descheduled.
  void set_paused(bool paused);

 private:
  class loop;
  std::unique_ptr<loop> loop_;
};

}  // namespace usher::detail
