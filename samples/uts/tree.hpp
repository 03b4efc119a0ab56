// The trees of Unbalanced Tree Search (Olivier et al., 2006), generated as they are walked.
#pragma once

#include <cmath>
#include <cstdint>

#include "uts/sha1.hpp"

namespace uts {

/// A task. It holds its parent's state and hashes when it runs, which keeps all lanes busy.
struct alignas(16) node {
  digest parent;  // for the root, its own state
  std::uint32_t index;
  std::uint32_t depth;
  std::uint32_t unused;  // so that a task is two whole 16-byte stores
};

class tree {
 public:
  /// A node above depth `limit` has a geometrically distributed number of children, with this mean.
  static tree geometric(double mean, std::uint32_t limit, std::uint32_t seed) {
    tree made{seed};
    made.depth_limit_ = limit;
    made.log_more_ = std::log(1 - 1 / (1 + mean));
    made.scale_ = static_cast<float>(std::log(2.0) / made.log_more_);
    return made;
  }

  /// The root has `first` children; any other node has `many` with probability `chance`.
  static tree binomial(double first, double chance, int many, std::uint32_t seed) {
    tree made{seed};
    made.binomial_ = true;
    made.root_children_ = static_cast<int>(first);
    made.many_ = many;
    made.fertile_below_ = static_cast<std::uint32_t>(std::ceil(chance * 0x1p31));
    return made;
  }

  [[nodiscard]] node root() const {
    return {sha1_block::hash<0>({{0, 0, 0, 0, seed_}}, 0), 0, 0, 0};
  }

  USHER_HOST_DEVICE static digest state_of(const node& n) {
    if (n.depth == 0) [[unlikely]]
      return n.parent;
    return sha1_block::hash<1>(n.parent, n.index);
  }

  [[nodiscard]] USHER_HOST_DEVICE int children(const digest& state, std::uint32_t depth) const {
    const std::uint32_t draw = state.words[4] & 0x7fff'ffff;
    if (binomial_) return depth == 0 ? root_children_ : draw < fertile_below_ ? many_ : 0;
    if (depth >= depth_limit_) return 0;
    // Single precision settles all but near misses, which matters on cards with slow doubles.
    const float estimate = rough_log2(static_cast<float>(0x8000'0000 - draw) * 0x1p-31F) * scale_;
    if (fabsf(estimate - rintf(estimate)) > 2e-4F - 1e-6F * scale_)
      return static_cast<int>(fminf(estimate, 100));
    return static_cast<int>(fmin(log(1 - draw * 0x1p-31) / log_more_, 100.0));
  }

 private:
  /// Wrong by about 2^-22, or by two in the last place.
  USHER_HOST_DEVICE static float rough_log2(float x) {
#if defined(__CUDA_ARCH__)
    return __log2f(x);
#else
    return log2f(x);
#endif
  }

  explicit tree(std::uint32_t seed) : seed_{seed} {}

  std::uint32_t seed_;
  bool binomial_ = false;
  std::uint32_t depth_limit_ = 0;
  float scale_ = 0;
  double log_more_ = 0;
  int root_children_ = 0;
  int many_ = 0;
  std::uint32_t fertile_below_ = 0;
};

}  // namespace uts
