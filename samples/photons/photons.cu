// Monte Carlo transport of light through a slab. A work_range shares out the photons, so that fast
// and slow participants finish together, and an atomic_array tallies their fates.
#include <cmath>
#include <numeric>

#include <usher/usher.hpp>

#include "common/app.hpp"
#include "photons/slab.hpp"

namespace {

struct trace {
  usher::work_range_ref range;
  std::uint64_t first;  // the photon that index 0 stands for
  usher::atomic_array_ref<std::uint64_t> tally;
  usher::atomic_ref<std::uint64_t> traced;

  USHER_HOST_DEVICE void operator()(const usher::team& /*all*/) const {
    std::uint64_t mine[photons::fates] = {};
    range.for_each([&](std::uint64_t i) { ++mine[photons::fate_of(first + i)]; });

    std::uint64_t total = 0;
    for (unsigned fate = 0; fate < photons::fates; ++fate) {
      tally[fate].add(mine[fate]);
      total += mine[fate];
    }
    traced.fetch_add(total, usher::memory_order::relaxed);
  }
};

/// Within 4 standard errors of a published figure, whose fifth place is itself uncertain.
bool agrees(double measured, double published, double count) {
  return std::abs(measured - published) <=
         4 * std::sqrt(published * (1 - published) / count) + 1e-5;
}

bool show(const sample::run& run, std::uint64_t count, std::vector<std::uint64_t> tally,
          double seconds, const std::vector<sample::share>& shares) {
  const auto all = static_cast<double>(count);
  const double reflectance = static_cast<double>(tally[photons::reflected]) / all;
  const double transmittance = static_cast<double>(tally[photons::transmitted]) / all;
  const bool passed = std::reduce(tally.begin(), tally.end()) == count &&
                      agrees(reflectance, 0.09739, all) && agrees(transmittance, 0.66096, all);
  tally.resize(photons::layers);
  run.print({{{"photons", count},
              {"reflectance", reflectance},
              {"transmittance", transmittance},
              {"absorbed_by_depth", tally},
              {"seconds", seconds},
              {"photons_per_second", all / seconds},
              {"passed", passed}},
             shares});
  return passed;
}

bool simulate(sample::run& run, std::uint64_t count, bool split_evenly) {
  // Named objects are the same in every process.
  const usher::work_range shared{run.arbiter, count, "photons.range"};
  const usher::atomic_array<std::uint64_t> tally{run.arbiter, photons::fates, 0, "photons.tally"};
  std::vector<usher::atomic<std::uint64_t>> traced;
  std::vector<usher::work_range> own;
  std::vector<std::pair<usher::participant, trace>> launches;

  const std::size_t here = run.participants.size();
  for (std::size_t i = 0; i < here; ++i) {
    const usher::participant& p = run.participants[i];
    trace kernel{shared.ref(p), 0, tally.ref(p), traced.emplace_back(run.arbiter).ref(p)};
    if (split_evenly) {  // each participant has a range to itself
      const auto start_of = [&](std::size_t part) {
        return count * (run.place.rank * here + part) / (run.place.count * here);
      };
      kernel.first = start_of(i);
      if (start_of(i + 1) == kernel.first) continue;
      kernel.range = own.emplace_back(run.arbiter, start_of(i + 1) - kernel.first).ref(p);
    }
    launches.emplace_back(p, kernel);
  }
  run.meet();

  const sample::stopwatch clock;
  for (const auto& [p, kernel] : launches) p.launch_team(kernel);
  run.arbiter.wait();
  run.meet();
  const double seconds = clock.seconds();

  std::vector<sample::share> shares(here);
  for (std::size_t i = 0; i < here; ++i) shares[i] = {run.participants[i].name(), traced[i].load()};
  shares = run.gather(shares);
  return !run.leads() || show(run, count, tally.to_vector(), seconds, shares);
}

}  // namespace

int main(int argc, char** argv) {
  std::uint64_t count = 0;
  bool split_evenly = false;
  sample::app app{"photons", "Monte Carlo transport of light through a slab."};
  app.count("--photons", count, 1, 1'000'000'000'000,
            "How many to trace. The default suits the participants");
  app.toggle("--static", split_evenly, "Give each participant an equal part in advance");
  app.allow_processes();
  return app.main(argc, argv, [&](sample::run& run) {
    const bool cpu_sets_pace = split_evenly ? run.has_cpu() : !run.has_gpu();
    if (count == 0) count = cpu_sets_pace ? 10'000'000 : 1'000'000'000;
    return simulate(run, count, split_evenly);
  });
}
