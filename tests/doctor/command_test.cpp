// What a user sees: flags, output and exit status.
#include "doctor/command.hpp"

#include <nlohmann/json.hpp>
#include <sstream>

#include "fake_driver.hpp"
#include "fake_tree.hpp"
#include "support/catch.hpp"

using namespace usher::doctor;
using namespace usher::doctor::testing;
using nlohmann::json;

namespace {

struct terminal : fake_tree {
  fake_driver gpus;
  usher_checker check = usher_passes;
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
  check = [&](place where) {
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

TEST_CASE_METHOD(terminal, "a driver that cannot list its GPUs is quoted") {
  gpus.list_error = "system not yet initialized";
  CHECK(run({}) == 0);
  CHECK(shows("system not yet initialized"));
}

TEST_CASE_METHOD(terminal, "a failed check of usher gives status 1") {
  gpus.add_gpu("L4");
  SECTION("a wrong count") {
    check = [](place where) { return usher_result{where, 3, 5000, 4999, {}}; };
    CHECK(run({}) == 1);
    CHECK(shows("usher fails on GPU 0: it counted 4999 of 5000 adds"));
  }
  SECTION("an exception") {
    check = [](place) -> usher_result { throw std::runtime_error{"the arbiter died"}; };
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
