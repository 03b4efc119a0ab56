#include "uts/tree_flags.hpp"

namespace uts {
namespace {

using sample::parse_count;
using sample::parse_real;
using sample::usage_error;

std::vector<std::string> fields(const std::string& flag, const std::string& text,
                                const std::string& form) {
  std::vector<std::string> parts = sample::split_list(text);
  if (parts.size() != sample::split_list(form).size()) {
    throw usage_error{flag + ": '" + text + "' is not of the form " + form};
  }
  return parts;
}

std::string known_names() {
  std::string names;
  for (const named_tree& known : published_trees())
    names += (names.empty() ? "" : ", ") + known.name;
  return names;
}

}  // namespace

tree_flags::tree_flags(sample::app& app) {
  app.text("--tree", name_, "A standard tree: " + known_names() + ". The default is T1");
  app.text("--geometric", geometric_, "B,DEPTH: nodes above DEPTH have B children on average");
  app.text("--binomial", binomial_,
           "B,Q,M: the root has B children, and other nodes M with chance Q");
  app.text("--seed", seed_, "The seed of a --geometric or --binomial tree. The default is 0");
}

named_tree tree_flags::chosen() const {
  if (int{!name_.empty()} + int{!geometric_.empty()} + int{!binomial_.empty()} > 1) {
    throw usage_error{"--tree, --geometric and --binomial: give only one"};
  }
  const auto seed =
      static_cast<std::uint32_t>(seed_.empty() ? 0 : parse_count("--seed", seed_, 0, 0xffff'ffff));
  if (!geometric_.empty()) {
    const std::string flag = "--geometric";
    const std::vector<std::string> part = fields(flag, geometric_, "B,DEPTH");
    const auto limit = static_cast<std::uint32_t>(parse_count(flag, part[1], 0, 1'000'000'000));
    return {"geometric " + geometric_,
            tree::geometric(parse_real(flag, part[0], 0, 1e6), limit, seed)};
  }
  if (!binomial_.empty()) {
    const std::string flag = "--binomial";
    const std::vector<std::string> part = fields(flag, binomial_, "B,Q,M");
    const double first = parse_real(flag, part[0], 0, 1e9);
    const double chance = parse_real(flag, part[1], 0, 1);
    const auto many = static_cast<int>(parse_count(flag, part[2], 0, 1'000'000));
    return {"binomial " + binomial_, tree::binomial(first, chance, many, seed)};
  }
  if (!seed_.empty()) throw usage_error{"--seed: it needs --geometric or --binomial"};
  if (std::optional<named_tree> known = find_published(name_.empty() ? "T1" : name_)) return *known;
  throw usage_error{"--tree: '" + name_ + "' is not one of " + known_names()};
}

}  // namespace uts
