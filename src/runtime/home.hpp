// A process's place at an arbiter: the region, and the arbiter's thread if it runs here.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "engine/engine.hpp"
#include "engine/region.hpp"
#include "support/os.hpp"
#include "support/stop_flag.hpp"
#include "support/thread.hpp"

namespace usher::detail {

/// Where a new arbiter stands among machines.
struct machine_place {
  u32 machine = 0;
  u32 machines = 1;
  neighbours tree{};
};

class home {
 public:
  /// Starts an arbiter, which other processes can join if it has a name.
  home(const std::optional<std::string>& name, const arbiter_options& options,
       const machine_place& place);

  /// Joins another process's arbiter.
  home(const std::string& name, const arbiter_options& options);

  ~home();
  home(const home&) = delete;
  home& operator=(const home&) = delete;

  [[nodiscard]] region& shared() const { return *reinterpret_cast<region*>(memory_.data()); }
  [[nodiscard]] u64 bytes() const { return memory_.size(); }
  [[nodiscard]] u32 seat() const { return seat_; }

  /// The arbiter's thread, or null in a process that joined.
  [[nodiscard]] engine* local_engine() const { return engine_.get(); }

  /// Lets no further process find the arbiter.
  void remove_name();

  /// Waits until every process that joined has left or died, or the run is aborted.
  void await_guests() const;

  /// Stops the arbiter, or gives up the seat. The region stays mapped.
  void leave() noexcept;

 private:
  bool try_join(const std::string& name, u64 deadline);
  void keep_door();
  void check_seat(u32 number);
  void watch_creator();

  std::optional<os::shared_file> file_;
  os::mapping memory_;
  u32 seat_ = 0;
  std::unique_ptr<engine> engine_;

  std::array<std::atomic<bool>, max_processes> seat_in_hand_{};  // a command for it is under way
  std::array<bool, max_processes> seated_{};                     // the door's own record
  stop_flag stop_;
  joining_thread door_;
};

}  // namespace usher::detail
