// Locks and barriers.
#if __has_include(<cuda/semaphore>)  // the linter has a stand-in
#include <cuda/semaphore>
#endif

#include "cases.hpp"
#include "cuda_support.cuh"

namespace bench {
namespace {

using usher::participant;
using device_semaphore = cuda::binary_semaphore<cuda::thread_scope_device>;

constexpr unsigned contenders = 512;  // each a block of one thread
constexpr unsigned sections_each = 40;

struct usher_lock {
  usher::mutex_ref lock;
  __device__ void acquire() const { lock.lock(); }
  __device__ void release() const { lock.unlock(); }
};

struct native_lock {
  device_semaphore* semaphore;
  __device__ void acquire() const { semaphore->acquire(); }
  __device__ void release() const { semaphore->release(); }
};

__global__ void make_semaphore(device_semaphore* place) { new (place) device_semaphore{1}; }

template <class Lock>
__global__ void contend(Lock lock, std::uint64_t* guarded, word* longest_wait) {
  word longest = 0;
  for (unsigned i = 0; i < sections_each; ++i) {
    const std::uint64_t start = nanoseconds();
    lock.acquire();
    const std::uint64_t got = nanoseconds();
    ++*guarded;
    lock.release();
    longest = max(longest, word{got - start});
  }
  atomicMax(longest_wait, longest);
}

/// Microseconds a section. It adds the longest wait, in microseconds too, to `waits`.
template <class MakeLock>
double time_sections(usher::arbiter& arbiter, const std::vector<participant>& parts,
                     std::vector<double>& waits, MakeLock lock_for) {
  const usher::buffer<std::uint64_t> guarded{arbiter, 1};
  const card_words longest{parts};
  const unsigned blocks = contenders / static_cast<unsigned>(parts.size());
  const word sections = word{blocks} * parts.size() * sections_each;
  const double seconds = time_kernels(parts, [&](const participant& p) {
    contend<<<blocks, 1, 0, p.stream()>>>(lock_for(p), guarded.ref(p).data(), longest.on(p));
  });
  verify(guarded[0] == sections, "the guarded word");
  waits.push_back(static_cast<double>(longest.largest()) / 1e3);
  return seconds * 1e6 / static_cast<double>(sections);
}

constexpr unsigned barrier_steps = 2000;

__global__ void step_as_thread(usher::barrier_ref barrier, word* total) {
  word sum = 0;
  for (unsigned step = 0; step < barrier_steps; ++step)
    sum += barrier.arrive_and_reduce(step, usher::reduction::sum);
  atomicAdd(total, sum);
}

__global__ void step_as_team(usher::barrier_ref barrier, word* total) {
  for (unsigned step = 0; step < barrier_steps; ++step)
    barrier.arrive_and_wait(usher::team::grid());
  if (threadIdx.x == 0) atomicAdd(total, barrier_steps);
}

__global__ void empty_step() {}

}  // namespace

void mutex_section(suite& run) {
  usher::arbiter arbiter;
  const std::vector<participant> parts = run.attach_every_card(arbiter, 4);
  const participant whole = run.cards == 1 ? arbiter.attach_gpu(0) : parts.front();
  const usher::mutex lock{arbiter};
  const auto room = zeroed_on_device<char>(sizeof(device_semaphore));
  auto* semaphore = reinterpret_cast<device_semaphore*>(room.get());
  make_semaphore<<<1, 1, 0, whole.stream()>>>(semaphore);
  std::vector<double> waits;
  std::vector<double> native_waits;
  run.compare(
      "mutex_section", "us",
      [&] {
        return time_sections(arbiter, parts, waits,
                             [&](const participant& p) { return usher_lock{lock.ref(p)}; });
      },
      [&] {
        return time_sections(arbiter, {whole}, native_waits,
                             [&](const participant&) { return native_lock{semaphore}; });
      },
      run.on_one_card(at_most(1.5)));
  run.add({"mutex_longest_wait", "us", summarize(waits), summarize(native_waits)});
}

void barrier_step(suite& run) {
  usher::arbiter arbiter;
  const std::vector<participant> parts = run.attach_every_card(arbiter, 4);
  load_kernels(parts, step_as_team, step_as_thread);
  const word parties = parts.size();
  const usher::barrier barrier{arbiter, parties};
  const unsigned blocks =
      std::ranges::min(parts, {}, &participant::multiprocessors).multiprocessors();
  const auto time_steps = [&](auto kernel, unsigned grid, unsigned threads, word expected) {
    const card_words totals{parts};
    const double seconds = time_kernels(parts, [&](const participant& p) {
      kernel<<<grid, threads, 0, p.stream()>>>(barrier.ref(p), totals.on(p));
    });
    verify(totals.sum() == expected, "the barrier's steps");
    return seconds * 1e6 / barrier_steps;
  };
  const auto launch_each_step = [&] {
    std::vector<cudaStream_t> streams(parts.size());
    std::ranges::transform(parts, streams.begin(), &participant::stream);
    for (unsigned step = 0; step < barrier_steps; ++step) {
      for (const participant& p : parts) {
        const card_scope scope{p};
        empty_step<<<blocks, 256, 0, streams[p.index()]>>>();
      }
      for (cudaStream_t stream : streams) check(cudaStreamSynchronize(stream));
    }
  };
  const std::vector<summary> times = suite::interleave(
      {[&] { return seconds_for(launch_each_step) * 1e6 / barrier_steps; },
       [&] { return time_steps(step_as_team, blocks, 256, parties * blocks * barrier_steps); },
       [&] {
         return time_steps(step_as_thread, 1, 1, parties * parties * sum_below(barrier_steps));
       }});
  run.add({"barrier_step", "us", times[1], times[0], run.on_one_card(at_most(0.6))});
  run.add({"barrier_step_one_thread", "us", times[2], times[0]});
}

}  // namespace bench
