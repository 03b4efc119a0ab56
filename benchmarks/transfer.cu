// Tasks sent from one card or partition with push_to, and run by another.
#include "bare.hpp"
#include "cases.hpp"
#include "cuda_support.cuh"

namespace bench {
namespace {

using usher::participant;

struct alignas(16) particle {
  word number;
  word payload[7];
};
static_assert(sizeof(particle) == 64);

constexpr word streams = 32'768;
constexpr word per_stream = 512;

/// Each of the sender's tasks sends a stream of particles.
__global__ void send(usher::work_queue_ref<particle> queue, unsigned receiver) {
  queue.drain([&](const particle& first, usher::worker<particle>& worker) {
    for (word number = first.number; number != first.number + per_stream; ++number) {
      worker.push_to(receiver, {number, {1, number, 2, number, 3, number, 4}});
    }
  });
}

__global__ void receive(usher::work_queue_ref<particle> queue, word* total) {
  word sum = 0;
  queue.drain([&](const particle& p, usher::worker<particle>& /*worker*/) {
    sum += p.number + p.payload[1] + p.payload[3] + p.payload[5];
  });
  add_to_total(total, sum);
}

double bytes_per_second(usher::arbiter& arbiter, const participant& from, const participant& to) {
  const usher::work_queue<particle> queue{arbiter};
  std::vector<particle> seeds;
  seeds.reserve(streams);
  for (word stream = 0; stream < streams; ++stream) seeds.push_back({stream * per_stream, {}});
  queue.push_to(from.index(), seeds);
  queue.close();
  const card_words total{{to}};
  const double seconds = time_kernels({to, from}, [&](const participant& p) {
    if (p.index() == from.index()) {
      send<<<p.multiprocessors(), 256, 0, p.stream()>>>(queue.ref(p), to.index());
    } else {
      receive<<<p.multiprocessors(), 256, 0, p.stream()>>>(queue.ref(p), total.on(to));
    }
  });
  verify(total.sum() == 4 * sum_below(streams * per_stream), "the particles");
  return double{sizeof(particle)} * streams * per_stream / seconds;
}

}  // namespace

void task_transfer(suite& run) {
  usher::arbiter arbiter;
  const std::vector<participant> parts = run.attach_every_card(arbiter, 2);
  load_kernels(parts, send, receive);
  // Each but the last sends to the next, one pair at a time.
  const auto slowest_pair = [&] {
    double least = bytes_per_second(arbiter, parts[0], parts[1]);
    for (std::size_t to = 2; to < parts.size(); ++to) {
      least = std::min(least, bytes_per_second(arbiter, parts[to - 1], parts[to]));
    }
    return least;
  };
  run.compare(
      "task_transfer", "bytes/s", slowest_pair, [&] { return bare_write_bandwidth(parts[0]); },
      run.on_one_card(at_least(0.3)));
}

}  // namespace bench
