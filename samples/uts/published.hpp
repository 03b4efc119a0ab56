// The standard trees, and their published sizes, which only checks use.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "uts/tree.hpp"

namespace uts {

struct named_tree {
  std::string name;
  tree shape;
  std::optional<std::uint64_t> nodes{};
  std::optional<std::uint64_t> leaves{};
  std::optional<std::uint32_t> depth{};

  [[nodiscard]] bool agrees(std::uint64_t n, std::uint64_t l, std::uint32_t d) const {
    return nodes.value_or(n) == n && leaves.value_or(l) == l && depth.value_or(d) == d;
  }
};

inline std::vector<named_tree> published_trees() {
  return {{"T1", tree::geometric(4, 10, 19), 4'130'071, 3'305'118, 10},
          {"T1L", tree::geometric(4, 13, 29), 102'181'082, 81'746'377, 13},
          {"T1XL", tree::geometric(4, 15, 29), 1'635'119'272, 1'308'100'063, 15},
          {"T1XXL", tree::geometric(4, 15, 19), 4'230'646'601, std::nullopt, 15},
          {"T1WL", tree::geometric(4, 18, 19), 270'751'679'750, 216'601'257'283, 18},
          {"T3", tree::binomial(2000, 0.124875, 8, 42), 4'112'897, 3'599'034, 1'572},
          {"T3L", tree::binomial(2000, 0.200014, 5, 7), 111'345'631, 89'076'904, 17'844},
          {"T3XXL", tree::binomial(2000, 0.499995, 2, 316), 2'793'220'501}};
}

inline std::optional<named_tree> find_published(const std::string& name) {
  for (const named_tree& known : published_trees()) {
    if (known.name == name) return known;
  }
  return std::nullopt;
}

}  // namespace uts
