// Items of skewed cost on unequal partitions: shared by work_range, and in the ways without it.
#include <algorithm>
#include <numeric>

#include "cases.hpp"
#include "cuda_support.cuh"

namespace bench {
namespace {

using usher::participant;

constexpr word items = word{1} << 25;

/// Cost rises ninefold along the range, and one run of 1,024 items in 16 costs eight times more.
__device__ word work_on(word index, word count) {
  const auto run = static_cast<std::uint32_t>(index / 1024) * 2'654'435'761U;
  const auto rounds = static_cast<unsigned>(1024 + index * 8192 / count) * (run >> 28 == 0 ? 8 : 1);
  auto x = static_cast<std::uint32_t>(index);
#pragma unroll 8
  for (unsigned i = 0; i < rounds; ++i) x = (x ^ x >> 15) * 0x2c1b'3c6dU + i;
  return x;
}

__global__ void by_range(usher::work_range_ref range, word* total) {
  word sum = 0;
  range.for_each([&](word index) { sum += work_on(index, range.size()); });
  add_to_total(total, sum);
}

/// A thread an item, so that the GPU's own scheduler balances the blocks.
__global__ void by_grid(word begin, word end, word count, word* total) {
  const word index = begin + word{blockIdx.x} * blockDim.x + threadIdx.x;
  add_to_total(total, index < end ? work_on(index, count) : 0);
}

void launch_grid(const participant& p, word begin, word end, word count, word* total) {
  if (begin == end) return;
  by_grid<<<static_cast<unsigned>((end - begin + 255) / 256), 256, 0, p.stream()>>>(begin, end,
                                                                                    count, total);
}

class contest {
 public:
  /// What each partition does alone, on a range in proportion to its size, added up. Each counts
  /// with the faster of its two kernels.
  double sum_of_rates_alone() {
    double rate = 0;
    for (const participant& p : parts_) {
      const word count = items / 128 * p.multiprocessors();
      const auto total = zeroed_on_device<word>(1);
      const double as_grid = time_kernels(
          {p}, [&](const participant&) { launch_grid(p, 0, count, count, total.get()); });
      rate += static_cast<double>(count) / std::min(as_grid, time_range({p}, count, total.get()));
    }
    return rate;
  }

  double with_work_range() {
    return checked([&](word* total) { return time_range(parts_, items, total); });
  }

  double with_even_split() {
    return checked([&](word* total) {
      return time_kernels(parts_, [&](const participant& p) {
        launch_grid(p, items / 4 * p.index(), items / 4 * (p.index() + 1), items, total);
      });
    });
  }

  /// In each of 32 rounds the host launches, copies a result back, and reweighs the shares by time.
  double with_host_rounds() {
    const auto copies = zeroed_and_pinned<word>(parts_.size());
    return checked([&](word* total) {
      std::vector<double> speeds(parts_.size(), 1);
      return seconds_for([&] {
        for (word begin = 0; begin < items; begin += items / 32) {
          run_round(begin, begin + items / 32, speeds, total, copies.get());
        }
      });
    });
  }

 private:
  double time_range(const std::vector<participant>& parts, word count, word* total) {
    const usher::work_range range{arbiter_, count};
    int fit = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&fit, by_range, 256, 0));
    return time_kernels(parts, [&](const participant& p) {
      by_range<<<p.multiprocessors() * static_cast<unsigned>(fit), 256, 0, p.stream()>>>(
          range.ref(p), total);
    });
  }

  void run_round(word begin, word end, std::vector<double>& speeds, word* total, word* copies) {
    const double per_speed =
        static_cast<double>(end - begin) / std::reduce(speeds.begin(), speeds.end());
    std::vector<word> shares;
    std::vector<cudaStream_t> streams;
    const std::uint64_t start = nanoseconds();
    for (const participant& p : parts_) {
      const bool last = p.index() + 1 == parts_.size();
      shares.push_back(last ? end - begin : static_cast<word>(speeds[p.index()] * per_speed));
      launch_grid(p, begin, begin + shares.back(), items, total);
      check(cudaMemcpyAsync(&copies[p.index()], total, sizeof(word), cudaMemcpyDeviceToHost,
                            streams.emplace_back(p.stream())));
      begin += shares.back();
    }
    for (unsigned waiting = (1U << parts_.size()) - 1; waiting != 0;) {
      for (const participant& p : parts_) {
        if ((waiting >> p.index() & 1) == 0 ||
            cudaStreamQuery(streams[p.index()]) == cudaErrorNotReady)
          continue;
        speeds[p.index()] =
            static_cast<double>(shares[p.index()]) / static_cast<double>(nanoseconds() - start);
        waiting &= ~(1U << p.index());
      }
    }
    check(cudaGetLastError());
  }

  /// Every way must come to the sum of a plain launch over all items.
  template <class Way>
  double checked(Way way) {
    if (!expected_) {
      const auto plain = zeroed_on_device<word>(1);
      time_kernels({parts_.back()},
                   [&](const participant& p) { launch_grid(p, 0, items, items, plain.get()); });
      expected_ = read_back(plain);
    }
    const auto total = zeroed_on_device<word>(1);
    const double seconds = way(total.get());
    verify(read_back(total) == expected_, "the sum over the items");
    return items / seconds;
  }

  usher::arbiter arbiter_;
  std::vector<participant> parts_ = arbiter_.partition_gpu(0, {8, 16, 32, 64});
  std::optional<word> expected_;
};

}  // namespace

void uneven_balance(suite& run) {
  cudaDeviceProp facts{};
  check(cudaGetDeviceProperties(&facts, 0));
  if (facts.multiProcessorCount < 120) {
    run.add({.name = "uneven_balance", .skipped = "it needs 120 multiprocessors"});
    return;
  }
  contest ways;
  const std::vector<summary> rates = suite::interleave(
      {[&] { return ways.sum_of_rates_alone(); }, [&] { return ways.with_work_range(); },
       [&] { return ways.with_even_split(); }, [&] { return ways.with_host_rounds(); }});
  run.add({"uneven_balance", "items/s", rates[1], rates[0], at_least(0.95)});
  run.add({"uneven_static_split", "items/s", rates[2], rates[0]});
  run.add({"uneven_host_rounds", "items/s", rates[3], rates[0]});
}

}  // namespace bench
