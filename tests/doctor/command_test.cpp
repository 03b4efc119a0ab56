// What a user sees: flags, output and exit status.
#include "doctor/command.hpp"

#include <nlohmann/json.hpp>
#include <sstream>

#include "fake_driver.hpp"
#include "fake_tree.hpp"
#include "support/catch.hpp"

using namespace usher::doctor;
using namespace usher::doctor::testing;
using json = nlohmann::json;

namespace {

struct terminal : fake_tree {
  fake_driver gpus;
  usher_checker check{usher_passes, group_passes};
  std::ostringstream out, err;

  int run(const std::vector<std::string>& arguments) {
    out.str({});
    return run_command(arguments, {gpus, check, root(), out, err});
  }

  [[nodiscard]] bool shows(const std::string& words) const {
    UNSCOPED_INFO(out.str());
    return out.str().find(words) != std::string::npos;
  }
};

}  // namespace

TEST_CASE_METHOD(terminal, "help lists the flags and probes nothing") {
  bool probed = false;
  check.alone = [&](place where) {
    probed = true;
    return usher_passes(where);
  };
  CHECK(run({"--help"}) == 0);
  CHECK(shows("--json"));
  CHECK_FALSE(probed);
}

TEST_CASE_METHOD(terminal, "a bad argument gets one line that names it") {
  const std::string bad = GENERATE("--jsno", "-x", "stray", "--json=maybe");
  CHECK(run({bad}) == 2);
  CHECK(out.str().empty());
  const std::string name = bad == "--json=maybe" ? "json" : bad;
  CHECK(err.str().find(name) != std::string::npos);
  CHECK(err.str().find('\n') == err.str().size() - 1);
}

TEST_CASE_METHOD(terminal, "with no driver it says so, checks a CPU participant and succeeds") {
  gpus.described = {0, 12040, {}, {}, "No NVIDIA driver is installed."};
  CHECK(run({}) == 0);
  CHECK(out.str().starts_with("No NVIDIA driver is installed.\n"));
  CHECK(shows("CPU participants only"));

  CHECK(run({"--json"}) == 0);
  const json report = json::parse(out.str());
  CHECK(report.at("no_gpu_reason") == "No NVIDIA driver is installed.");
  CHECK(report.at("driver_version").is_null());
  CHECK(report.at("gpus") == json::array());
  CHECK(report.at("cliques") == json::array());
  CHECK(report.at("usher").at(0).at("participant") == "host");
}

TEST_CASE_METHOD(terminal, "a driver that cannot list its GPUs is quoted, and gives status 1") {
  SECTION("by an error") { gpus.list_error = "system not yet initialized"; }
  SECTION("as it starts") {
    gpus.described = {12040, 12040, {}, {}, "system not yet initialized", true};
  }
  CHECK(run({}) == 1);
  CHECK(shows("system not yet initialized"));
  CHECK(run({"--json"}) == 1);
  CHECK(json::parse(out.str()).at("findings").at(0).at("topic") == "driver");
}

TEST_CASE_METHOD(terminal, "a failed check of usher gives status 1") {
  gpus.add_gpu("L4");
  SECTION("a wrong count") {
    check.alone = [](place where) { return usher_result{where, 3, 5000, 4999, {}}; };
    CHECK(run({}) == 1);
    CHECK(shows("usher fails on GPU 0: it counted 4999 of 5000 adds"));
  }
  SECTION("an exception") {
    check.alone = [](place) -> usher_result { throw std::runtime_error{"the arbiter died"}; };
    CHECK(run({}) == 1);
    CHECK(shows("usher fails on GPU 0: the arbiter died"));
  }
  CHECK(shows("usher does not work"));
  CHECK(run({"--json"}) == 1);
  CHECK(json::parse(out.str()).at("ok") == false);
}

TEST_CASE_METHOD(terminal, "a report that cannot be written is a failure") {
  out.setstate(std::ios::badbit);
  CHECK(run({}) == 1);
  CHECK(err.str() == "usher-doctor: cannot write the report\n");
}

TEST_CASE_METHOD(terminal, "the table shows a broken pair") {
  describe_dropped_peer_writes(gpus);
  CHECK(run({}) == 0);
  CHECK(shows("GPU 0  -       BROKEN\n"));
  CHECK(shows("GPU 0  GPU 1  nothing arrived  nothing arrived  10.0 GB/s\n"));
  CHECK(shows("CUDA_VISIBLE_DEVICES=1\n"));
  CHECK(shows("loses updates  710 of 1000 adds counted"));
  CHECK(shows("round trip 2.75 us"));
  CHECK(shows("Likely cause:"));
}

TEST_CASE_METHOD(terminal, "the JSON holds claims and results apart, and null for the unknown") {
  describe_dropped_peer_writes(gpus);
  gpus.described.gpus[1].model = "not UTF-8: \xff";
  write(add_device("pci0000:00/0000:00:01.0/0000:05:00.0") / "numa_node", "1\n");
  CHECK(run({"--json"}) == 0);
  const json report = json::parse(out.str());
  CHECK(report.at("ok") == true);
  CHECK(report.at("driver_version") == "12.4");
  CHECK(report.at("gpus").at(0).at("numa_node") == 1);
  CHECK(report.at("gpus").at(1).at("numa_node").is_null());
  CHECK(report.at("gpus").at(0).at("system_atomics").at("result") == "loses updates");
  CHECK(report.at("pairs").at(0).at("peer_access") == true);
  CHECK(report.at("paths").at(8) == json::parse(R"({
    "from": 0, "to": 1, "method": "copy", "result": "nothing arrived",
    "gigabytes_per_second": null, "detail": "250 of 250 words wrong"})"));
  CHECK(report.at("cliques").at(1).at("cuda_visible_devices") == "1");
  CHECK(report.at("usher").at(1).at("round_trip_us") == 2.75);
  CHECK(report.at("findings").at(0).at("topic") == "peer_path");
}

TEST_CASE_METHOD(terminal, "every GPU that works alone is put on one arbiter") {
  for (int i = 0; i < 4; ++i) gpus.add_gpu("L4");
  gpus.described.gpus[1].capability = 61;
  check.alone = [](place where) {
    if (where == 2) throw std::runtime_error{"out of memory"};
    return usher_passes(where);
  };
  CHECK(run({}) == 1);
  CHECK(shows("On one arbiter: several cards"));
  CHECK(shows("gpu0 + gpu3  passed   passed  passed  passed\n"));
}

TEST_CASE_METHOD(terminal, "a failure between two cards names the pair and the check") {
  gpus.add_gpu("L4");
  gpus.add_gpu("L4");
  check.together = [](const std::vector<int>& sound) {
    shared_arbiter_result result = group_passes(sound);
    result.groups[0].checks[2].failure = "gpu1 read old words";
    result.groups[0].checks[3] = {};
    return result;
  };
  CHECK(run({}) == 1);
  CHECK(shows("gpu0 + gpu1  passed   passed  FAILED  not run\n"));
  CHECK(shows("The order check fails on gpu0 + gpu1: gpu1 read old words."));
  CHECK(run({"--json"}) == 1);
  const json report = json::parse(out.str());
  CHECK(report.at("findings").at(0).at("topic") == "shared_arbiter");
  CHECK(report.at("shared_arbiter") == json::parse(R"({
    "layout": "cards", "error": null, "groups": [{"members": ["gpu0", "gpu1"],
      "counter": {"result": "passed", "detail": null},
      "lock": {"result": "passed", "detail": null},
      "order": {"result": "failed", "detail": "gpu1 read old words"},
      "stealing": {"result": "not run", "detail": null}}]})"));
}

TEST_CASE_METHOD(terminal, "cards that cannot be attached together are a failure") {
  gpus.add_gpu("L4");
  check.together = [](const std::vector<int>&) -> shared_arbiter_result {
    throw std::runtime_error{"cannot map the slots"};
  };
  CHECK(run({}) == 1);
  CHECK(shows("cannot share an arbiter: cannot map the slots"));
}

TEST_CASE_METHOD(terminal, "a card that cannot be split is a warning") {
  gpus.add_gpu("L4");
  check.together = [](const std::vector<int>& sound) {
    return shared_arbiter_result{group_layout::one_card, group_passes(sound).groups, "MIG", {}};
  };
  CHECK(run({}) == 0);
  CHECK(shows("On one arbiter: one card and"));
  CHECK(shows("Warning: The GPU cannot be split"));
}

TEST_CASE_METHOD(terminal, "the report describes the system, and names no host or user") {
  write("etc/os-release", "NAME=\"Debian\"\nPRETTY_NAME=\"Debian 12 (bookworm)\"\n");
  write("proc/sys/kernel/osrelease", "6.1.0-18-amd64\n");
  write("proc/sys/kernel/hostname", "secret-host\n");
  write("proc/cpuinfo", "model\t\t: 143\nmodel name\t: Xeon 8468\n");
  write("proc/driver/nvidia/version",
        "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  550.54.15  Release Build  "
        "(secret-user@secret-host)  Tue Mar  5 22:23:56 UTC 2024\n");
  CHECK(run({}) == 0);
  CHECK(shows("Debian 12 (bookworm)\n"));
  CHECK(shows("NVIDIA driver  550.54.15\n"));
  CHECK_FALSE(shows("secret"));

  CHECK(run({"--json"}) == 0);
  CHECK_FALSE(shows("secret"));
  const json report = json::parse(out.str());
  CHECK(report.at("usher_version") == USHER_PROJECT_VERSION);
  CHECK(report.at("system") == json::parse(R"json({"os": "Debian 12 (bookworm)",
    "kernel": "6.1.0-18-amd64", "cpu": "Xeon 8468", "nvidia_driver": "550.54.15"})json"));
}
