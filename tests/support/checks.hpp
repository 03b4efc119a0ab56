// The rig, with Catch2 and what it needs to print usher's types.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "support/catch.hpp"
#include "support/rig.hpp"

template <>
struct Catch::StringMaker<usher::errc> {
  static std::string convert(usher::errc code) { return std::string{usher::to_string(code)}; }
};

namespace test {

using names = std::vector<std::string>;
using outcomes = std::vector<errc>;

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// How many of `values` are not `wanted`. A failure then prints one number, not all of them.
template <class Range>
std::ptrdiff_t count_other_than(const Range& values, u64 wanted) {
  return std::count_if(values.begin(), values.end(), [=](u64 value) { return value != wanted; });
}

}  // namespace test
