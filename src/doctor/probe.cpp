#include "doctor/probe.hpp"

#include <algorithm>

namespace usher::doctor {
namespace {

// Moves data along paths and inspects what arrives.
class path_tester {
 public:
  path_tester(driver& gpus, machine& facts) : gpus_{gpus}, facts_{facts} {}

  void test(const path& way) {
    path_result tested;
    tested.way = way;
    tested.detail = obstacle(way);
    try {
      // The first move pays for loading and mapping, so the second gives the speed.
      if (tested.detail.empty() && move_and_verify(tested)) move_and_verify(tested);
    } catch (const driver_lost& lost) {
      tested = {way, outcome::skipped, 0, lost.what()};
    } catch (const driver_error& failure) {
      tested = {way, outcome::error, 0, failure.what()};
    }
    facts_.paths.push_back(std::move(tested));
  }

 private:
  static path read_back(place gpu) { return {gpu, host, method::copy}; }

  [[nodiscard]] std::string obstacle(const path& way) const {
    for (const place end : {way.from, way.to}) {
      if (end != host && !facts_.gpu(end).properties.supported()) return "unsupported GPU";
    }
    // Otherwise a broken way back would be blamed on every path into that GPU.
    const auto can_read_back = [&](const path_result& earlier) {
      return earlier.way == read_back(way.to) && earlier.result == outcome::delivered;
    };
    if (way.to != host && std::ranges::none_of(facts_.paths, can_read_back)) {
      return "the target cannot be read back";
    }
    return {};
  }

  bool move_and_verify(path_result& tested) {
    const path& way = tested.way;
    // Each move has its own pattern, so that what an earlier one left behind cannot pass.
    const std::uint32_t seed = ++moves_;
    const std::uint32_t dirt = ~seed;
    gpus_.fill(way.from, seed);
    gpus_.fill(way.to, dirt);
    const double seconds = gpus_.move(way);
    if (way.to != host) {
      gpus_.fill(host, dirt);
      gpus_.move(read_back(way.to));
    }

    const std::span<const std::uint32_t> words = gpus_.host_words();
    std::size_t wrong = 0, untouched = 0;
    std::uint32_t offset = 0;
    for (const std::uint32_t word : words) {
      wrong += word != (seed ^ offset);
      untouched += word == (dirt ^ offset);
      offset += pattern_step;
    }
    if (wrong > 0) {
      tested = {way, untouched == words.size() ? outcome::nothing_arrived : outcome::corrupted, 0,
                std::to_string(wrong) + " of " + std::to_string(words.size()) + " words wrong"};
      return false;
    }
    tested.result = outcome::delivered;
    if (seconds > 0) {
      tested.gigabytes_per_second = static_cast<double>(words.size_bytes()) / seconds / 1e9;
    }
    return true;
  }

  driver& gpus_;
  machine& facts_;
  std::uint32_t moves_ = 0;
};

machine take_inventory(driver& gpus) {
  inventory found;
  try {
    found = gpus.list();
  } catch (const driver_error& failure) {
    found.absence = std::string{"The CUDA driver cannot list the GPUs: "} + failure.what() + ".";
    found.is_broken = true;
  }
  machine facts;
  facts.driver_version = found.driver_version;
  facts.runtime_version = found.runtime_version;
  facts.visible_devices = found.visible_devices;
  facts.absence = found.absence;
  facts.has_broken_driver = found.is_broken;
  for (const gpu_properties& properties : found.gpus) facts.gpus.push_back({properties, {}, {}});

  for (int from = 0; from < facts.gpu_count(); ++from) {
    for (int to = 0; to < facts.gpu_count(); ++to) {
      if (from == to) continue;
      try {
        facts.pairs.push_back({from, to, gpus.claim(from, to), {}});
      } catch (const driver_error& failure) {
        facts.pairs.push_back({from, to, {}, failure.what()});
      }
    }
  }
  return facts;
}

void run_usher_checks(const usher_checker& check, machine& facts) {
  const auto run = [&](place where) {
    try {
      facts.usher_checks.push_back(check.alone(where));
    } catch (const std::exception& failure) {
      facts.usher_checks.push_back({where, 0, 0, 0, failure.what()});
    }
  };
  for (int gpu = 0; gpu < facts.gpu_count(); ++gpu) {
    if (facts.gpu(gpu).properties.supported()) run(gpu);
  }
  if (facts.usher_checks.empty()) run(host);

  // A GPU that fails alone is reported already, and would keep the others from being checked.
  std::vector<int> sound;
  for (const usher_result& alone : facts.usher_checks) {
    if (alone.where != host && alone.passed()) sound.push_back(alone.where);
  }
  try {
    facts.shared_arbiter = check.together(sound);
  } catch (const std::exception& failure) {
    facts.shared_arbiter.error = failure.what();
  }
}

void test_paths(driver& gpus, machine& facts) {
  path_tester tester{gpus, facts};
  for (int gpu = 0; gpu < facts.gpu_count(); ++gpu) {
    tester.test({gpu, host, method::copy});
    tester.test({gpu, host, method::store});
    tester.test({host, gpu, method::copy});
    tester.test({host, gpu, method::load});
  }
  for (const pair_facts& pair : facts.pairs) {
    if (pair.claim.access) {
      tester.test({pair.from, pair.to, method::copy});
      tester.test({pair.from, pair.to, method::store});
    }
    if (facts.claim(pair.to, pair.from).access) tester.test({pair.from, pair.to, method::load});
  }
}

race_result race(driver& gpus, const machine& facts, int gpu) {
  // An exact total proves nothing if the two sides hardly met.
  constexpr std::uint64_t enough_interleaving = 100;
  if (!facts.gpu(gpu).properties.supported()) return {race_outcome::not_run, {}, "unsupported GPU"};
  const auto breaks_the_race = [&](const path_result& tested) {
    return tested.way.joins(gpu, host) && tested.failed();
  };
  if (std::ranges::any_of(facts.paths, breaks_the_race)) {
    return {race_outcome::not_run, {}, "a path to the host fails"};
  }
  try {
    const race_counts counts = gpus.race_system_atomics(gpu);
    if (counts.counted < counts.issued) return {race_outcome::loses_updates, counts, {}};
    if (counts.counted > counts.issued) {
      return {race_outcome::inconclusive, counts, "more adds were counted than made"};
    }
    if (counts.interleaved < enough_interleaving) {
      return {race_outcome::inconclusive, counts, "the GPU and the CPU hardly overlapped"};
    }
    return {race_outcome::no_loss_seen, counts, {}};
  } catch (const driver_error& failure) {
    return {race_outcome::not_run, {}, failure.what()};
  }
}

}  // namespace

peer_claim machine::claim(int from, int to) const {
  for (const pair_facts& pair : pairs) {
    if (pair.from == from && pair.to == to) return pair.claim;
  }
  return {};
}

machine probe(driver& gpus, const usher_checker& check, const std::filesystem::path& root) {
  machine facts = take_inventory(gpus);
  facts.system = read_system_facts(root);
  facts.settings = read_host_settings(root);
  // usher goes first: a bad peer path can fault a context, and usher uses no such path.
  run_usher_checks(check, facts);
  test_paths(gpus, facts);
  int ordinal = 0;
  for (gpu_facts& gpu : facts.gpus) {
    gpu.system_atomics = race(gpus, facts, ordinal++);
    // An idle card slows its link, so read it straight after work.
    gpu.pci = read_pci_device(root, gpu.properties.pci_address);
  }
  return facts;
}

}  // namespace usher::doctor
