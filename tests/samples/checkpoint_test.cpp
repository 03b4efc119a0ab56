// The samples' checkpoints: killed, interrupted, resumed, and refused.
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>
#include <utility>

#include "samples/program.hpp"
#include "support/catch.hpp"

namespace sample_test {
namespace {

using json = nlohmann::json;

const std::string deep_tree = "uts --gpus none --tree T3";
const std::string some_photons = "photons --gpus none --photons 1000000";

class scratch_checkpoint {
 public:
  scratch_checkpoint() { std::filesystem::create_directories(folder_); }
  ~scratch_checkpoint() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }
  scratch_checkpoint(const scratch_checkpoint&) = delete;
  scratch_checkpoint& operator=(const scratch_checkpoint&) = delete;

  [[nodiscard]] std::filesystem::path path() const { return folder_ / "run.json"; }
  [[nodiscard]] std::string flag() const { return " --checkpoint " + path().string(); }

  [[nodiscard]] std::string text() const {
    std::string whole;
    std::getline(std::ifstream{path()}, whole, '\0');
    return whole;
  }

  void replace_with(const std::string& whole) const { std::ofstream{path()} << whole; }

 private:
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("usher-checkpoint-" + std::to_string(getpid()));
};

/// The figures that do not depend on who did the work, or how fast.
std::string answer_of(json result) {
  for (const char* key : {"seconds", "nodes_per_second", "photons_per_second", "participants"})
    result.erase(key);
  return result.dump();
}

TEST_CASE("a run that is killed 100 times gives the result of one that is not", "[.kills]") {
  const std::string command = GENERATE(deep_tree, some_photons);
  const json whole = result_of(command + " --cpus 1");
  const scratch_checkpoint file;
  std::mt19937 random{std::random_device{}()};
  // A run takes about ten lives.
  std::uniform_real_distribution moment{0.005, 0.04 + whole.at("seconds").get<double>() / 10};
  // On a busy machine most lives would end before they had saved anything, so those grow longer.
  double stretch = 1;
  int kills_in_mid_run = 0;
  std::string before;
  for (int kills = 0;;) {
    const ending ended =
        run(command + file.flag() + " --json --checkpoint-seconds 0.002 --cpus " +
                std::to_string(1 + random() % 4),
            "timeout --foreground -s KILL " + std::to_string(stretch * moment(random)));
    INFO(ended.err);
    if (ended.status == 0) {
      REQUIRE(answer_of(json::parse(ended.out)) == answer_of(whole));
      REQUIRE(answer_of(json::parse(file.text()).at("result")) == answer_of(whole));
      if (kills >= 100) break;
      stretch = 1;
      std::filesystem::remove(file.path());
    } else if (ended.status != 124) {  // which it is if the run ended just as the time ran out
      REQUIRE(ended.status == 128 + SIGKILL);
      ++kills;
      const bool has_saved = std::exchange(before, file.text()) != file.text();
      kills_in_mid_run += has_saved ? 1 : 0;
      stretch *= has_saved ? 0.9 : 1.3;
    }
  }
  CHECK(kills_in_mid_run >= 10);
}

TEST_CASE("a signal saves the run, in one process or several") {
  const std::string endless =
      GENERATE("uts --gpus none --tree T1XL", "photons --gpus none --photons 100000000000");
  const scratch_checkpoint file;
  std::string before;
  for (const int number : {SIGINT, SIGTERM}) {
    const std::string processes = number == SIGINT ? " --cpus 2" : " --processes 2";
    // A signal that comes before the run has started just ends it, so the next one comes later.
    ending ended;
    for (int seconds = 1; seconds <= 16 && ended.err.find("saved") == std::string::npos;
         seconds *= 4) {
      ended = run(
          endless + processes + file.flag(),
          "timeout --preserve-status -s " + std::to_string(number) + " " + std::to_string(seconds));
    }
    INFO(ended.err);
    CHECK(ended.status == 128 + number);
    CHECK(ended.err.find("saved") != std::string::npos);
    const json saved = json::parse(file.text());
    CHECK(saved.at("result").is_null());
    CHECK(saved.at("state").dump() != std::exchange(before, saved.at("state").dump()));
  }
}

TEST_CASE("a checkpoint of version 1 resumes, in several processes, and then holds the result") {
  const auto [command, name] =
      GENERATE(std::pair{"uts --gpus none --geometric 4,8 --seed 19", "uts-1.json"},
               std::pair{"photons --gpus none --photons 100000", "photons-1.json"});
  const scratch_checkpoint file;
  std::filesystem::copy_file(std::filesystem::path{USHER_CHECKPOINTS} / name, file.path());
  const json whole = result_of(command);
  const json rest = result_of(command + file.flag() + " --processes 2");
  CHECK(answer_of(rest) == answer_of(whole));
  CHECK((all_tasks(rest) != 0 && all_tasks(rest) < all_tasks(whole)));
  const json again = result_of(command + file.flag());
  CHECK(answer_of(again) == answer_of(whole));
  CHECK(all_tasks(again) == 0);
}

TEST_CASE("a checkpoint that cannot be used is refused with its cause, and left as it is") {
  const scratch_checkpoint file;
  const std::string command = "uts --gpus none --geometric 4,4" + file.flag();
  result_of(command);
  const std::string sound = file.text();
  const auto edited = [&](const char* pointer, const json& value) {
    json copy = json::parse(sound);
    copy[json::json_pointer{pointer}] = value;
    return copy.dump();
  };
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "cut short"},
           {sound.substr(0, sound.size() / 2), "cut short"},
           {sound.substr(0, sound.size() - 2), "cut short"},
           {"P6 a picture", "not JSON"},
           {"[1, 2]", "not a checkpoint"},
           {edited("/version", 2), "version 2"},
           {edited("/state/counts/0", 12345), "checksum"},
           {edited("/state", "none"), "damaged"}}) {
    file.replace_with(text);
    check_refused(command, cause);
    CHECK(file.text() == text);
  }
  file.replace_with(sound);
  check_refused(command + " --seed 1 --processes 2", "another problem");
  check_refused(some_photons + file.flag(), "another problem");
  CHECK(file.text() == sound);
  check_refused(deep_tree + file.flag() + ".d/run.json", "cannot be written");
  check_refused(deep_tree + " --checkpoint " + file.path().parent_path().string(), "not a file");
  check_refused(deep_tree + " --checkpoint-seconds 1", "needs --checkpoint");
  check_refused(some_photons + file.flag() + " --static", "--static");
}

}  // namespace
}  // namespace sample_test
