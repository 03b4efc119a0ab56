// Turns facts into advice.
#pragma once

#include "doctor/cliques.hpp"
#include "doctor/probe.hpp"

namespace usher::doctor {

struct finding {
  bool fatal = false;  ///< usher cannot be trusted here. Other findings are warnings.
  std::string topic;   ///< A fixed key for scripts.
  std::string text;
  std::vector<std::string> likely_causes;
};

struct diagnosis {
  std::vector<clique> cliques;
  std::vector<finding> findings;  ///< Fatal ones first.

  [[nodiscard]] bool usher_works() const { return findings.empty() || !findings.front().fatal; }
};

diagnosis analyse(const machine& facts);

}  // namespace usher::doctor
