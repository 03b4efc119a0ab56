// How many atomic operations a second the cards do.
#include <atomic>

#include "cases.hpp"
#include "cuda_support.cuh"

namespace bench {
namespace {

using usher::participant;

// A card with 2,048 threads on a multiprocessor holds them all only at 32 registers each.
// `__launch_bounds__` cannot ask for that in code for sm_75, whose own cards have half the threads.
__global__ __maxnreg__(32) void add_with_usher(usher::atomic_ref<std::uint64_t> counter,
                                               unsigned calls, word* total) {
  word sum = 0;
  for (unsigned i = 0; i < calls; ++i) sum += counter.fetch_add(1, usher::memory_order::relaxed);
  add_to_total(total, sum);
}

template <bool System>
__global__ __maxnreg__(32) void add_natively(word* counter, unsigned calls, word* total) {
  const unsigned lane = threadIdx.x % 32;
  word sum = 0;
  for (unsigned i = 0; i < calls; ++i) {
    word base = 0;
    if (lane == 0) base = System ? atomicAdd_system(counter, 32) : atomicAdd(counter, 32);
    sum += __shfl_sync(~0U, base, 0) + lane;
  }
  add_to_total(total, sum);
}

enum class counters : std::uint8_t { one, one_a_card };

/// Runs `launch(p, total)` on full grids that make `calls` calls a thread, and returns the rate.
template <class Launch>
double ticket_rate(const std::vector<participant>& parts, unsigned calls, counters drawn_from,
                   Launch launch) {
  const card_words totals{parts};
  const double seconds =
      time_kernels(parts, [&](const participant& p) { launch(p, totals.on(p)); });
  std::map<int, word> draws;
  for (const participant& p : parts) {
    draws[drawn_from == counters::one ? 0 : p.device()] +=
        word{full_grid(p)} * block_threads * calls;
  }
  word tickets = 0;
  word expected = 0;
  for (const auto& [counter, count] : draws) {
    tickets += count;
    expected += sum_below(count);
  }
  verify(totals.sum() == expected, "the sum of the tickets");
  return static_cast<double>(tickets) / seconds;
}

double usher_rate(usher::arbiter& arbiter, const std::vector<participant>& parts) {
  constexpr unsigned calls = 4000;
  const usher::atomic<std::uint64_t> counter{arbiter};
  return ticket_rate(parts, calls, counters::one, [&](const participant& p, word* total) {
    add_with_usher<<<full_grid(p), block_threads, 0, p.stream()>>>(counter.ref(p), calls, total);
  });
}

/// Cards need not share atomics, so each has a counter of its own.
double device_atomic_rate(const std::vector<participant>& parts) {
  constexpr unsigned calls = 4000;
  const card_words own{parts};
  return ticket_rate(parts, calls, counters::one_a_card, [&](const participant& p, word* total) {
    add_natively<false><<<full_grid(p), block_threads, 0, p.stream()>>>(own.on(p), calls, total);
  });
}

double system_atomic_rate(const participant& gpu) {
  constexpr unsigned calls = 4;
  const auto counter = zeroed_and_pinned<word>(1);
  return ticket_rate({gpu}, calls, counters::one, [&](const participant& p, word* total) {
    add_natively<true><<<full_grid(p), block_threads, 0, p.stream()>>>(counter.get(), calls, total);
  });
}

/// The percentage of a CPU thread's adds, one every 2 µs, that a kernel's system atomics overwrite.
double percent_lost(const participant& gpu) {
  constexpr unsigned calls = 20'000;
  const auto counter = zeroed_and_pinned<word>(1);
  const auto total = zeroed_on_device<word>(1);
  cudaStream_t stream = gpu.stream();
  add_natively<true><<<1, 32, 0, stream>>>(counter.get(), calls, total.get());
  check(cudaGetLastError());
  word added = 0;
  do {
    for (int i = 0; i < 100; ++i, ++added) {
      std::atomic_ref{counter[0]}.fetch_add(1);
      for (const std::uint64_t until = nanoseconds() + 2000; nanoseconds() < until;) {
      }
    }
  } while (cudaStreamQuery(stream) == cudaErrorNotReady);
  check(cudaStreamSynchronize(gpu.stream()));
  return 100 * static_cast<double>(word{calls} * 32 + added - counter[0]) /
         static_cast<double>(added);
}

}  // namespace

void fetch_add_throughput(suite& run) {
  usher::arbiter arbiter;
  const std::vector<participant> parts = run.attach_every_card(arbiter, 4);
  run.compare(
      "fetch_add_throughput", "ops/s", [&] { return usher_rate(arbiter, parts); },
      [&] { return device_atomic_rate(parts); }, run.on_one_card(at_least(0.95)));
}

void system_atomics(suite& run) {
  usher::arbiter arbiter;
  const participant gpu = arbiter.attach_gpu(0);
  const std::vector<summary> results = suite::interleave(
      {[&] { return system_atomic_rate(gpu); }, [&] { return usher_rate(arbiter, {gpu}); },
       [&] { return percent_lost(gpu); }});
  run.add({"system_atomics", "ops/s", results[0], results[1]});
  run.add({"system_atomics_lost", "%", results[2]});
}

}  // namespace bench
