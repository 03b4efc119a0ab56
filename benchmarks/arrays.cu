// Operations on random elements of shared arrays: through the arbiter, and into a tally.
#include <algorithm>
#include <numeric>

#include "bare.hpp"
#include "cases.hpp"
#include "cuda_support.cuh"

namespace bench {
namespace {

using std::uint32_t;
using std::uint64_t;
using usher::participant;

class random_indices {
 public:
  /// `size` is a power of two.
  __device__ random_indices(uint64_t size, uint32_t seed)
      : mask_{static_cast<uint32_t>(size - 1)},
        state_{(seed + blockIdx.x * blockDim.x + threadIdx.x) * 2'654'435'761U} {}

  __device__ uint32_t next() {
    state_ = state_ * 1'664'525 + 1'013'904'223;
    const uint32_t mixed = (state_ ^ state_ >> 16) * 0x85eb'ca6bU;
    return (mixed ^ mixed >> 15) & mask_;
  }

 private:
  uint32_t mask_;
  uint32_t state_;
};

enum class call : std::uint8_t { fetch_add, add, compare_exchange };

/// `total` gets the sum of the old values, or the number of swaps that succeeded.
template <call Call, uint64_t Amount>
__device__ void update_at_random(const usher::atomic_array_ref<uint64_t>& bins, unsigned calls,
                                 word* total) {
  constexpr auto relaxed = usher::memory_order::relaxed;
  random_indices random{bins.size(), 0};
  word sum = 0;
  for (unsigned i = 0; i < calls; ++i) {
    const usher::atomic_element_ref<uint64_t> bin = bins[random.next()];
    if constexpr (Call == call::fetch_add) {
      sum += bin.fetch_add(Amount, relaxed) / Amount;
    } else if constexpr (Call == call::add) {
      bin.add(Amount);
    } else {
      uint64_t expected = 0;
      sum += bin.compare_exchange(expected, Amount, relaxed) ? 1 : 0;
    }
  }
  add_to_total(total, sum);
}

template <call Call, uint64_t Amount>
__global__ void update_plainly(usher::atomic_array_ref<uint64_t> bins, unsigned calls,
                               word* total) {
  update_at_random<Call, Amount>(bins, calls, total);
}

/// With so few registers the whole grid is resident, and more of its calls combine.
__global__ __maxnreg__(32) void fetch_add_capped(usher::atomic_array_ref<uint64_t> bins,
                                                 unsigned calls, word* total) {
  update_at_random<call::fetch_add, 1>(bins, calls, total);
}

template <call Call, uint64_t Amount = 1>
double scattered_rate(const participant& gpu, const usher::atomic_array<uint64_t>& bins,
                      bool is_capped = false) {
  const auto kernel = is_capped ? fetch_add_capped : update_plainly<Call, Amount>;
  constexpr unsigned calls = 16;
  // Not `fill`, after which the arbiter would be timed as it touched fresh pages.
  bins.copy_from(std::vector<uint64_t>(bins.size()));
  const auto total = zeroed_on_device<word>(1);
  const double seconds = time_kernels({gpu}, [&](const participant& p) {
    kernel<<<full_grid(p), block_threads, 0, p.stream()>>>(bins.ref(p), calls, total.get());
  });
  const word updates = word{full_grid(gpu)} * block_threads * calls;
  word counted = 0;
  word tickets = 0;
  for (const uint64_t value : bins.to_vector()) {
    counted += value / Amount;
    tickets += sum_below(value / Amount);
  }
  verify(counted == (Call == call::compare_exchange ? read_back(total) : updates) && counted != 0 &&
             (Call != call::fetch_add || tickets == read_back(total)),
         "the bins");
  return static_cast<double>(updates) / seconds;
}

template <class Add>
__device__ void add_many(uint64_t size, uint32_t seed, uint64_t adds, Add add) {
  random_indices random{size, seed};
  const uint64_t threads = uint64_t{gridDim.x} * blockDim.x;
  const uint64_t rank = uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  for (auto left = static_cast<uint32_t>((adds + threads - 1 - rank) / threads); left != 0; --left)
    add(random.next());
}

__global__ void add_to_tally(usher::tally_ref<uint32_t> bins, uint32_t seed, uint64_t adds) {
  add_many(bins.size(), seed, adds, [&](uint32_t i) { bins.accumulate(i, 1); });
}

__global__ void add_plainly(uint32_t* bins, uint32_t size, uint64_t adds) {
  add_many(size, 0, adds, [&](uint32_t i) { atomicAdd(&bins[i], 1); });
}

/// Both sides' times include the host's read.
void compare_tally(suite& run, const std::string& name, uint32_t size, unsigned partitions,
                   std::optional<target> goal) {
  usher::arbiter arbiter;
  usher::arbiter other;
  const std::vector<participant> parts = partitions == 1
                                             ? std::vector{arbiter.attach_gpu(0)}
                                             : run.attach_every_card(arbiter, partitions);
  const participant whole = other.attach_gpu(0);
  const uint64_t each = (uint64_t{1} << 32) / parts.size();
  std::vector<uint32_t> counts(size);
  const auto rate = [&](uint64_t adds, double seconds) {
    verify(std::accumulate(counts.begin(), counts.end(), uint64_t{0}) == adds, "the bins");
    return static_cast<double>(adds) / seconds;
  };

  const usher::tally<uint32_t> bins{arbiter, size};
  for (const participant& p : parts) static_cast<void>(bins.ref(p));
  const auto with_tally = [&] {
    bins.clear();
    const double seconds = time_kernels(parts, [&](const participant& p) {
      add_to_tally<<<full_grid(p), block_threads, 0, p.stream()>>>(bins.ref(p), p.index() << 24,
                                                                   each);
    });
    return rate(each * parts.size(), seconds + seconds_for([&] { bins.copy_to(counts); }));
  };
  const auto plainly = [&] {
    const uint64_t adds = uint64_t{1} << (size < 1024 ? 28 : 32);  // the slow case is cut short
    const auto plain = zeroed_on_device<uint32_t>(size);
    const double seconds = time_kernels({whole}, [&](const participant& p) {
      add_plainly<<<full_grid(p), block_threads, 0, p.stream()>>>(plain.get(), size, adds);
    });
    return rate(adds, seconds + seconds_for([&] {
                        check(cudaMemcpy(counts.data(), plain.get(), size * sizeof(uint32_t),
                                         cudaMemcpyDeviceToHost));
                      }));
  };
  run.compare(name, "adds/s", with_tally, plainly, goal);
}

}  // namespace

void scattered_throughput(suite& run) {
  constexpr uint64_t uncombined = 2 * usher::detail::most_strip_amount;
  usher::arbiter arbiter;
  const participant gpu = arbiter.attach_gpu(0);
  const usher::atomic_array<uint64_t> tiny{arbiter, 1U << 8};
  const usher::atomic_array<uint64_t> small{arbiter, 1U << 16};
  const usher::atomic_array<uint64_t> large{arbiter, 1U << 22};
  std::vector<trial> trials{
      [&] { return scattered_rate<call::fetch_add>(gpu, small); },
      [&] { return scattered_rate<call::add>(gpu, small); },
      [&] { return scattered_rate<call::compare_exchange>(gpu, large); },
      [&] { return scattered_rate<call::fetch_add>(gpu, tiny); },
      [&] { return scattered_rate<call::fetch_add, uncombined>(gpu, small); },
      [&] { return scattered_rate<call::fetch_add>(gpu, small, /*is_capped=*/true); }};
  const auto first_echo = static_cast<std::ptrdiff_t>(trials.size());
  for (const unsigned depth : {16U, 64U, 128U, 256U, 512U}) {
    // Slots are served in turn, so all their blocks must be resident. Every card holds this many.
    if (depth > 16 * gpu.multiprocessors()) break;
    for (const bool last_first : {false, true}) {
      for (const bool streams : {false, true})
        trials.emplace_back([=] { return bare_echo_rate(gpu, depth, last_first, streams); });
    }
  }
  const std::vector<summary> rates = suite::interleave(trials);
  const summary best =
      *std::ranges::max_element(rates.begin() + first_echo, rates.end(), {}, &summary::median);
  run.add({"scattered_throughput", "ops/s", rates[0], best, at_least(0.85)});
  run.add({"array_add", "ops/s", rates[1], best, at_least(1)});
  run.add({"scattered_compare_exchange", "ops/s", rates[2], best, at_least(0.5)});
  run.add({"scattered_on_few", "ops/s", rates[3], best});
  run.add({"scattered_uncombined", "ops/s", rates[4], best});
  run.add({"scattered_capped", "ops/s", rates[5], best});
}

void tally_small(suite& run) {
  compare_tally(run, "tally_small", 1U << 8, 4, run.on_one_card(at_least(1)));
}

void tally_large(suite& run) {
  compare_tally(run, "tally_large", 1U << 22, 4, run.on_one_card(at_least(0.8)));
  // Four shares overflow the one cache that partitions have between them. A card's own does not.
  compare_tally(run, "tally_large_alone", 1U << 22, 1, std::nullopt);
}

}  // namespace bench
