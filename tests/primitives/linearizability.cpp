#include "primitives/linearizability.hpp"

#include <algorithm>
#include <functional>
#include <stdexcept>
#include <unordered_set>

#include "support/portable.hpp"

namespace test {
namespace {

/// A depth-first search for an order, which remembers the positions that it has been in.
class search {
 public:
  explicit search(const history& threads) : threads_{threads}, done_(threads.size()) {
    for (const std::vector<event>& thread : threads) total_ += thread.size();
  }

  bool run(u64 initial) {
    enter(initial);
    while (order_.size() != total_) {
      if (forks_.empty()) return false;
      fork& here = forks_.back();
      rewind(here.depth);
      if (here.choices.empty()) {
        forks_.pop_back();
        continue;
      }
      const std::size_t thread = here.choices.back();
      here.choices.pop_back();
      const u64 value = next_of(thread)->left;
      take(thread);
      enter(value);
    }
    return true;
  }

 private:
  struct fork {
    std::size_t depth;
    std::vector<std::size_t> choices;
  };

  [[nodiscard]] const event* next_of(std::size_t thread) const {
    return done_[thread] == threads_[thread].size() ? nullptr : &threads_[thread][done_[thread]];
  }

  /// The threads whose next event may come now.
  [[nodiscard]] std::vector<std::size_t> ready(u64 value) const {
    u64 first_end = ~u64{0};
    for (std::size_t thread = 0; thread < threads_.size(); ++thread) {
      if (const event* next = next_of(thread)) first_end = std::min(first_end, next->ended);
    }
    std::vector<std::size_t> found;
    for (std::size_t thread = 0; thread < threads_.size(); ++thread) {
      const event* next = next_of(thread);
      if (next != nullptr && next->started <= first_end && next->found.value_or(value) == value) {
        found.push_back(thread);
      }
    }
    return found;
  }

  void enter(u64 value) {
    // An event that finds the value and leaves it loses nothing by going first.
    std::vector<std::size_t> choices;
    for (std::size_t before = total_ + 1; before != order_.size();) {
      before = order_.size();
      choices = ready(value);
      for (const std::size_t thread : choices) {
        if (next_of(thread)->found == next_of(thread)->left) take(thread);
      }
    }
    if (!visited_.insert(mix(position_, value)).second) return;
    if (visited_.size() > 2'000'000) throw std::runtime_error{"the history is too ambiguous"};
    // The event that ended first is the first to try. A store fits anywhere, so it is the last.
    std::ranges::sort(choices, std::greater{}, [this](std::size_t t) {
      return std::pair{!next_of(t)->found, next_of(t)->ended};
    });
    forks_.push_back({order_.size(), std::move(choices)});
  }

  void take(std::size_t thread) {
    position_ ^= mix(thread, done_[thread]++);
    order_.push_back(thread);
  }

  void rewind(std::size_t depth) {
    for (; order_.size() > depth; order_.pop_back()) {
      position_ ^= mix(order_.back(), --done_[order_.back()]);
    }
  }

  const history& threads_;
  std::size_t total_ = 0;
  std::vector<std::size_t> done_;
  std::vector<std::size_t> order_;
  u64 position_ = 0;  // a hash of `done_`
  std::unordered_set<u64> visited_;
  std::vector<fork> forks_;
};

}  // namespace

bool is_linearizable(const history& threads, std::uint64_t initial) {
  return search{threads}.run(initial);
}

}  // namespace test
