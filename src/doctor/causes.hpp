// Guesses why data does not arrive, from the settings that could be read.
#pragma once

#include "doctor/probe.hpp"

namespace usher::doctor {

/// Likely causes of a failing path between a GPU and `other`, the host or a GPU. Never empty.
std::vector<std::string> likely_causes(const machine& facts, int gpu, place other);

}  // namespace usher::doctor
