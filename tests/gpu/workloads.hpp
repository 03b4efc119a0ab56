// The objects behind each job, with the checks of their results.
#pragma once

#include <algorithm>

#include <usher/usher.hpp>

#include "gpu/cuda_calls.hpp"
#include "gpu/divergent_job.hpp"
#include "gpu/fixture.hpp"
#include "gpu/kernels.hpp"
#include "support/catch.hpp"

namespace gpu_test {

inline u64 count_equal(const usher::buffer<u32>& values, u32 value) {
  return static_cast<u64>(std::count(values.begin(), values.end(), value));
}

/// Starts `job` once for each thread of `shape`: in `kernel` on a GPU, or else on CPU threads.
template <class Job>
void start_anywhere(const usher::participant& who, const void* kernel, const grid& shape,
                    const Job& job) {
  if (who.is_gpu()) {
    start(who, kernel, shape, job);
  } else {
    who.launch(shape.threads(), job);
  }
}

/// Expects `launches` of `shape`, whose thread count `every` and the number of bins both divide.
class tally {
 public:
  tally(usher::arbiter& arbiter, const grid& shape, u64 launches, u64 every)
      : shape_{shape},
        calls_{shape.threads() * launches},
        lock_every_{every},
        next_{arbiter, 0, "next"},
        drawn_{arbiter, calls_, "drawn"},
        bins_{arbiter, tally_job::bin_count, 0, "bins"},
        drawn_from_bins_{arbiter, calls_, "drawn from bins"},
        lock_{arbiter, "lock"},
        sections_{arbiter, 1} {}

  [[nodiscard]] tally_job on(const usher::participant& p) const {
    return {{next_.ref(p), drawn_.ref(p)},
            bins_.ref(p),
            drawn_from_bins_.ref(p),
            lock_.ref(p),
            sections_.ref(p),
            lock_every_};
  }

  void start_on(const usher::participant& p) const {
    start_anywhere(p, tally_kernel(), shape_, on(p));
  }

  void check() const {
    CHECK(next_.load() == calls_);
    CHECK(count_equal(drawn_, 1) == calls_);
    CHECK(bins_.to_vector() ==
          std::vector<u64>(tally_job::bin_count, calls_ / tally_job::bin_count));
    CHECK(count_equal(drawn_from_bins_, 1) == calls_);
    CHECK(sections_[0] == calls_ / lock_every_);
  }

 private:
  grid shape_;
  u64 calls_;
  u64 lock_every_;
  usher::atomic<u64> next_;
  usher::buffer<u32> drawn_;
  usher::atomic_array<u64> bins_;
  usher::buffer<u32> drawn_from_bins_;
  usher::mutex lock_;
  usher::buffer<u64> sections_;
};

/// Full binary trees, grown by `tree_job`.
struct forest {
  explicit forest(usher::arbiter& arbiter)
      : queue{arbiter, "tree"}, started{arbiter}, nodes{arbiter} {}

  void plant(u32 height) {
    queue.push(height);
    expected += (u64{2} << height) - 1;
  }

  void start_on(const usher::participant& p, const grid& shape,
                const void* kernel = optimized_kernels().tree) const {
    start_anywhere(p, kernel, shape, tree_job{queue.ref(p), started.ref(p), nodes.ref(p)});
  }

  void check() const { CHECK(nodes.load() == expected); }

  usher::work_queue<u32> queue;
  usher::atomic<u64> started;
  usher::atomic<u64> nodes;
  u64 expected = 0;
};

struct meeting {
  meeting(usher::arbiter& arbiter, u64 teams)
      : barrier{arbiter, teams, "meeting"}, came{arbiter}, wrong{arbiter} {}

  [[nodiscard]] meet_job on(const usher::participant& p) const {
    return {barrier.ref(p), came.ref(p), wrong.ref(p)};
  }

  usher::barrier barrier;
  usher::atomic<u64> came;
  usher::atomic<u64> wrong;
};

}  // namespace gpu_test
