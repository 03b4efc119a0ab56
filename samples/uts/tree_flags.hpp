// The flags that choose a tree.
#pragma once

#include <string>

#include "common/app.hpp"
#include "uts/published.hpp"

namespace uts {

class tree_flags {
 public:
  explicit tree_flags(sample::app& app);

  /// Throws `sample::usage_error`.
  [[nodiscard]] named_tree chosen() const;

 private:
  std::string name_;
  std::string geometric_;
  std::string binomial_;
  std::string seed_;
};

}  // namespace uts
