// Tasks sent from one partition with push_to, and run by another.
#include "bare.hpp"
#include "cases.hpp"
#include "cuda_support.cuh"

namespace bench {
namespace {

using word = unsigned long long;
using usher::participant;

struct alignas(16) particle {
  word number;
  word left;  // how many the sender still has to send after this one
  word payload[6];
};
static_assert(sizeof(particle) == 64);

constexpr word streams = 16'384;
constexpr word per_stream = 1024;

/// Each task sends one particle, and pushes the task that sends the next.
__global__ void send(usher::work_queue_ref<particle> queue, unsigned receiver) {
  queue.drain([&](const particle& p, usher::worker<particle>& worker) {
    worker.push_to(receiver, {p.number, 0, {p.number, 1, 2, 3, 4, p.number}});
    if (p.left != 0) worker.push({p.number + 1, p.left - 1, {}});
  });
}

__global__ void receive(usher::work_queue_ref<particle> queue, unsigned sender, word* total) {
  word sum = 0;
  queue.drain([&](const particle& p, usher::worker<particle>& worker) {
    if (p.payload[1] == 0) {
      worker.push_to(sender, p);  // a stolen task of the sender's goes home
    } else {
      sum += p.number + p.payload[0] + p.payload[2] + p.payload[5] - 2;
    }
  });
  add_to_total(total, sum);
}

double bytes_per_second(usher::arbiter& arbiter, const participant& from, const participant& to) {
  const usher::work_queue<particle> queue{arbiter};
  std::vector<particle> seeds;
  for (word stream = 0; stream < streams; ++stream)
    seeds.push_back({stream * per_stream, per_stream - 1, {}});
  queue.push_to(from.index(), seeds);
  queue.close();
  const auto total = zeroed_on_device<word>(1);
  const double seconds = time_kernels({to, from}, [&](const participant& p) {
    if (p.index() == from.index()) {
      send<<<p.multiprocessors(), 256, 0, p.stream()>>>(queue.ref(p), to.index());
    } else {
      receive<<<p.multiprocessors(), 256, 0, p.stream()>>>(queue.ref(p), from.index(), total.get());
    }
  });
  verify(read_back(total) == 3 * sum_below(streams * per_stream), "the particles");
  return double{sizeof(particle)} * streams * per_stream / seconds;
}

}  // namespace

void task_transfer(suite& run) {
  usher::arbiter arbiter;
  const std::vector<participant> two = arbiter.split_gpu(0, 2);
  // Loading a kernel can block behind another that waits for it.
  cudaFuncAttributes unused{};
  check(cudaFuncGetAttributes(&unused, send));
  check(cudaFuncGetAttributes(&unused, receive));
  run.compare(
      "task_transfer", "bytes/s", [&] { return bytes_per_second(arbiter, two[0], two[1]); },
      [&] { return bare_write_bandwidth(two[0]); }, at_least(0.3));
}

}  // namespace bench
