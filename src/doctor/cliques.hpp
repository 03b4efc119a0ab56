// The sets of GPUs within which peer access works.
#pragma once

#include "doctor/probe.hpp"

namespace usher::doctor {

struct clique {
  std::vector<int> gpus;
  std::string visible_devices;  ///< The value of `CUDA_VISIBLE_DEVICES` that selects them.
};

/// Whether access is claimed both ways, and every path between the two delivered its data.
bool verified_peers(const machine& facts, int a, int b);

/// Every maximal clique of verified peers, largest first. Cliques may overlap.
std::vector<clique> find_cliques(const machine& facts);

}  // namespace usher::doctor
