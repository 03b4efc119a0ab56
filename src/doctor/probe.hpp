// Gathers the facts: what the driver claims, and what really happens.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "doctor/driver.hpp"
#include "doctor/group_check.hpp"
#include "doctor/pci.hpp"
#include "doctor/system.hpp"
#include "doctor/usher_check.hpp"

namespace usher::doctor {

enum class outcome {
  delivered,
  nothing_arrived,  ///< Every call succeeded, and the target is as it was.
  corrupted,        ///< Every call succeeded, and some of the target is wrong.
  error,
  skipped,
};

struct path_result {
  path way;
  outcome result = outcome::skipped;
  double gigabytes_per_second = 0;
  std::string detail;

  [[nodiscard]] bool failed() const {
    return result != outcome::delivered && result != outcome::skipped;
  }
};

enum class race_outcome { loses_updates, no_loss_seen, inconclusive, not_run };

struct race_result {
  race_outcome result = race_outcome::not_run;
  race_counts counts;
  std::string detail;
};

struct gpu_facts {
  gpu_properties properties;
  pci_device pci;
  race_result system_atomics;
};

struct pair_facts {
  int from = 0;
  int to = 0;
  peer_claim claim;
  std::string error;  ///< Why the driver could not be asked.
};

struct machine {
  int driver_version = 0;
  int runtime_version = 0;
  std::string visible_devices;
  std::string absence;
  bool has_broken_driver = false;
  system_facts system;
  host_settings settings;
  std::vector<gpu_facts> gpus;
  std::vector<pair_facts> pairs;  ///< Every ordered pair of different GPUs.
  std::vector<path_result> paths;
  std::vector<usher_result> usher_checks;
  shared_arbiter_result shared_arbiter;

  [[nodiscard]] int gpu_count() const { return static_cast<int>(gpus.size()); }
  [[nodiscard]] const gpu_facts& gpu(int ordinal) const {
    return gpus.at(static_cast<std::size_t>(ordinal));
  }
  [[nodiscard]] peer_claim claim(int from, int to) const;
};

/// The checks that run usher itself.
struct usher_checker {
  std::function<usher_result(place)> alone;
  std::function<shared_arbiter_result(const std::vector<int>& gpus)> together;
};

/// A step that fails is recorded, and the rest still run. `root` holds `etc`, `proc` and `sys`.
machine probe(driver& gpus, const usher_checker& check, const std::filesystem::path& root);

}  // namespace usher::doctor
