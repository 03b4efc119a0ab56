// What the doctor asks of a GPU driver. The driver only acts: every verdict is reached above this
// interface, where a described machine can test it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace usher::doctor {

/// Where a buffer lives: a GPU's ordinal, or `host`.
using place = int;
inline constexpr place host = -1;

enum class method {
  copy,   ///< A copy engine moves the data.
  store,  ///< A kernel on the source GPU writes the target.
  load,   ///< A kernel on the target GPU reads the source.
};

/// One way for data to travel.
struct path {
  place from = host;
  place to = host;
  method how = method::copy;

  [[nodiscard]] bool touches_host() const { return from == host || to == host; }
  [[nodiscard]] bool joins(place a, place b) const {
    return (from == a && to == b) || (from == b && to == a);
  }
  bool operator==(const path&) const = default;
};

struct gpu_properties {
  std::string model;
  std::string pci_address;
  int capability = 0;  ///< Ten times the major number, plus the minor.
  std::uint64_t memory_bytes = 0;
  bool watchdog = false;
  bool native_host_atomics = false;
  std::string driver_model = "Linux";  ///< Or "TCC", or "WDDM", which WSL2 has too.

  [[nodiscard]] bool supported() const { return capability >= 75; }
};

struct inventory {
  int driver_version = 0;  ///< As CUDA writes it: 12040 is 12.4, and 0 is none.
  int runtime_version = 0;
  std::string visible_devices;       ///< The `CUDA_VISIBLE_DEVICES` in force, if any.
  std::vector<gpu_properties> gpus;  ///< By ordinal.
  std::string absence;               ///< Why `gpus` is empty.
  bool is_broken = false;            ///< There is a driver, and a program cannot use it.
};

/// What the driver says that one GPU can do to another's memory.
struct peer_claim {
  bool access = false;
  bool native_atomics = false;
};

/// `atomicAdd_system` against a CPU thread, on one word of pinned memory.
struct race_counts {
  std::uint64_t issued = 0;
  std::uint64_t counted = 0;
  std::uint64_t interleaved = 0;  ///< CPU adds that saw a GPU add since the one before.
};

/// Word `i` of a filled buffer is `seed ^ (i * pattern_step)`. The step is odd, so no two words are
/// alike, and the patterns of two seeds differ in every word.
inline constexpr std::uint32_t pattern_step = 0x9e3779b1;

/// A call failed.
struct driver_error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A call was not tried, because an earlier one hung or faulted.
struct driver_lost : driver_error {
  driver_lost() : driver_error{"an earlier operation hung or faulted"} {}
};

/// Owns one buffer in pinned memory and one on each GPU, all of one size. Each call is finished
/// when it returns, and throws `driver_error` if it fails.
class driver {
 public:
  driver() = default;
  driver(const driver&) = delete;
  driver& operator=(const driver&) = delete;
  virtual ~driver() = default;

  virtual inventory list() = 0;
  virtual peer_claim claim(int from, int to) = 0;

  /// Has the buffer's owner write the pattern, so that filling depends on no path.
  virtual void fill(place where, std::uint32_t seed) = 0;

  /// Moves one buffer over another, and returns the seconds that it took.
  virtual double move(const path& way) = 0;

  virtual std::span<const std::uint32_t> host_words() = 0;
  virtual race_counts race_system_atomics(int gpu) = 0;
};

/// The CUDA runtime, or in a build without it, a driver that says so.
std::unique_ptr<driver> make_system_driver();

}  // namespace usher::doctor
