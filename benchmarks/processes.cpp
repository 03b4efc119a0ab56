// The same search in one process, in two, and on two MPI machines, by running the `uts` sample.
#include <array>
#include <cstdio>
#include <filesystem>

#include <nlohmann/json.hpp>

#include "cases.hpp"

namespace bench {
namespace {

std::string quoted(const std::string& word) {
  std::string text = "'";
  for (const char c : word) text += c == '\'' ? std::string{"'\\''"} : std::string{c};
  return text + "'";
}

/// The sample checks its own count, and times only the search.
double seconds_reported_by(const std::string& command) {
  FILE* pipe = popen(command.c_str(), "r");
  verify(pipe != nullptr, "the uts sample did not start");
  std::string output;
  for (std::array<char, 256> part{}; std::fgets(part.data(), part.size(), pipe) != nullptr;)
    output += part.data();
  verify(pclose(pipe) == 0, "the uts sample failed");
  return nlohmann::json::parse(output).at("seconds");
}

}  // namespace

void uts_processes(suite& run) {
  const std::string sample =
      quoted(std::filesystem::read_symlink("/proc/self/exe").replace_filename("uts")) +
      " --gpus none --json --tree " + (run.brief ? "T1" : "T1L");
  std::vector<trial> trials{
      [&] { return seconds_reported_by(sample + " --cpus 2"); },
      [&] { return seconds_reported_by(sample + " --cpus 1 --processes 2"); }};
#if defined(USHER_BENCH_HAS_MPI)
  trials.emplace_back([&] {
    return seconds_reported_by("mpirun -n 2 --bind-to none " + sample +
                               " --cpus 1 --mpi --ranks-per-node 1");
  });
#endif
  const std::vector<summary> results = suite::interleave(trials, false);
  run.add({"uts_processes", "s", results[1], results[0], at_most(1.25)});
  if (results.size() > 2) {
    run.add({"uts_mpi_machines", "s", results[2], results[0], at_most(1.25)});
  } else {
    run.add({.name = "uts_mpi_machines", .skipped = "built without MPI"});
  }
}

}  // namespace bench
