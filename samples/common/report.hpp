// A sample's result, as text or as JSON.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

namespace sample {

/// One participant's part of the work.
struct share {
  std::string name;
  std::uint64_t tasks = 0;
  std::uint64_t stolen = 0;
};

struct report {
  using value = std::variant<bool, std::uint64_t, double, std::string, std::vector<std::uint64_t>>;

  std::vector<std::pair<std::string, value>> figures;
  std::vector<share> participants{};  // shown as bars

  [[nodiscard]] std::string as_json() const;
  [[nodiscard]] std::string as_text() const;
};

/// Shows a changing line on stderr during a long run, if that is a terminal.
class progress_line {
 public:
  progress_line(bool wanted, std::function<std::string()> describe);
  ~progress_line();

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  bool done_ = false;
  std::thread thread_;
};

}  // namespace sample
