// usher-bench: what usher costs, beside what the bare hardware does.
#include <array>
#include <iomanip>
#include <iostream>
#include <sstream>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "cases.hpp"

#if defined(USHER_BENCH_HAS_CUDA)
#define USHER_GPU_CASE(name) \
  listing { #name, &name, needs::gpu }
#else
#define USHER_GPU_CASE(name) \
  listing { #name, nullptr, needs::gpu }
#endif

namespace bench {
namespace {

#if __has_include("commit.inc")
constexpr const char* commit =
#include "commit.inc"
    ;
#else
constexpr const char* commit = "unknown";  // a linter reads this file before it is built
#endif

enum class needs : std::uint8_t { nothing, gpu, minutes };

struct listing {
  const char* name;
  void (*measure)(suite&);
  needs requirement = needs::nothing;
};

constexpr std::array cases{listing{"fetch_add_latency", &fetch_add_latency},
                           USHER_GPU_CASE(fetch_add_throughput),
                           USHER_GPU_CASE(scattered_throughput),
                           USHER_GPU_CASE(tally_small),
                           USHER_GPU_CASE(tally_large),
                           USHER_GPU_CASE(all_reduce),
                           listing{"array_copy", &array_copy},
                           USHER_GPU_CASE(mutex_section),
                           USHER_GPU_CASE(barrier_step),
                           USHER_GPU_CASE(task_transfer),
                           USHER_GPU_CASE(mailbox_throughput),
                           USHER_GPU_CASE(mailbox_skewed),
                           USHER_GPU_CASE(mailbox_step),
                           USHER_GPU_CASE(push_to_spray),
                           USHER_GPU_CASE(push_to_hop),
                           USHER_GPU_CASE(bfs_rmat),
                           USHER_GPU_CASE(sssp_rmat),
                           USHER_GPU_CASE(sssp_grid),
                           USHER_GPU_CASE(cube),
                           listing{"uts_wide", &uts_wide},
                           USHER_GPU_CASE(uts_wide_split),
                           USHER_GPU_CASE(uts_deep),
                           USHER_GPU_CASE(uneven_balance),
                           USHER_GPU_CASE(uneven_tiles),
                           USHER_GPU_CASE(uneven_short_tiles),
                           USHER_GPU_CASE(round_step),
                           USHER_GPU_CASE(graph_step),
                           USHER_GPU_CASE(launch_and_wait),
                           USHER_GPU_CASE(uts_growth),
                           USHER_GPU_CASE(system_atomics),
                           listing{"latency_after_idling", &latency_after_idling},
                           listing{"latency_at_scale", &latency_at_scale},
                           listing{"host_crowd", &host_crowd},
                           listing{"idle_cpu", &idle_cpu},
                           listing{"unequal_speeds", &unequal_speeds},
                           listing{"memory_growth", &memory_growth},
                           USHER_GPU_CASE(registers),
                           USHER_GPU_CASE(memory),
                           listing{"uts_processes", &uts_processes, needs::minutes}};

bool meets(const figure& row, const target& goal) {
  return goal.at_most ? row.ratio() <= goal.ratio : row.ratio() >= goal.ratio;
}

nlohmann::ordered_json as_json(const figure& row) {
  if (!row.skipped.empty()) return {{"name", row.name}, {"skipped", row.skipped}};
  nlohmann::ordered_json object{{"name", row.name},          {"unit", row.unit},
                                {"value", row.value.median}, {"baseline", nullptr},
                                {"ratio", nullptr},          {"spread", row.value.spread}};
  if (row.baseline) {
    object["baseline"] = row.baseline->median;
    object["ratio"] = row.ratio();
    object["baseline_spread"] = row.baseline->spread;
  }
  if (row.goal) {
    object[row.goal->at_most ? "at_most" : "at_least"] = row.goal->ratio;
    object["met"] = meets(row, *row.goal);
  }
  return object;
}

std::string with_spread(const summary& measured) {
  std::ostringstream text;
  text << std::setprecision(4) << measured.median << " (" << std::lround(100 * measured.spread)
       << "%)";
  return text.str();
}

void print_row(const figure& row) {
  std::cout << std::left << std::setw(32) << row.name;
  if (!row.skipped.empty()) {
    std::cout << "skipped: " << row.skipped << '\n';
    return;
  }
  std::cout << std::setw(11) << row.unit << std::setw(19) << with_spread(row.value);
  if (row.baseline) {
    std::cout << std::setw(19) << with_spread(*row.baseline) << std::setprecision(3)
              << std::setw(10) << row.ratio();
  }
  if (row.goal) {
    std::cout << (row.goal->at_most ? "<= " : ">= ") << row.goal->ratio
              << (meets(row, *row.goal) ? "" : "  MISSED");
  }
  std::cout << '\n' << std::flush;
}

void run_cases(const std::vector<std::string>& chosen, bool brief, bool json) {
#if defined(USHER_BENCH_HAS_CUDA)
  suite run{usher::gpu_count(), brief};
  const std::string device = run.gpu ? gpu_name() : "CPU";
#else
  suite run{0, brief};
  const std::string device = "CPU";
#endif
  if (!json) {
    std::cout << device;
    if (run.cards > 1) std::cout << ", the first of " << run.cards << " cards";
    std::cout << ", commit " << commit << "; medians of 5, with (most - least) / median\n\n"
              << "case                            unit       value              baseline           "
                 "ratio     target\n";
  }
  std::size_t printed = 0;
  for (const listing& next : cases) {
    if (!chosen.empty() && std::ranges::count(chosen, next.name) == 0) continue;
    if (next.requirement == needs::gpu && !run.gpu) {
      run.add({.name = next.name, .skipped = "it needs a GPU"});
    } else if (next.requirement == needs::minutes && chosen.empty()) {
      run.add({.name = next.name, .skipped = "it takes minutes; ask for it with --case"});
    } else {
      next.measure(run);
    }
    for (; !json && printed < run.figures().size(); ++printed) print_row(run.figures()[printed]);
  }
  if (!json) return;
  nlohmann::ordered_json report{
      {"commit", commit}, {"device", device}, {"cards", run.cards}, {"brief", brief}};
  for (const figure& row : run.figures()) report["cases"].push_back(as_json(row));
  std::cout << report.dump() << '\n';
}

int run_program(int argc, char** argv) {
  std::vector<std::string> names(cases.size());
  std::ranges::transform(cases, names.begin(), &listing::name);
  std::vector<std::string> chosen;
  bool json = false;
  bool brief = false;
  CLI::App flags{"Measures usher beside the bare hardware, on every GPU or on CPU participants.",
                 "usher-bench"};
  flags.add_option("--case", chosen, "Run only these cases")->check(CLI::IsMember(names));
  flags.add_flag("--json", json, "Print one JSON object");
  flags.add_flag("--brief", brief, "Use small sizes on the CPU, only to see that the cases run");
  try {
    flags.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return flags.exit(help);
  } catch (const CLI::ParseError& trouble) {
    std::cerr << "usher-bench: " << trouble.what() << '\n';
    return 2;
  }
  run_cases(chosen, brief, json);
  return 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    return bench::run_program(argc, argv);
  } catch (const std::exception& trouble) {
    std::cerr << "usher-bench: " << trouble.what() << '\n';
    return 1;
  }
}
