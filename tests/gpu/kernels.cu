#include "gpu/kernels.hpp"

#include <array>

#include "gpu/thread_index.cuh"

namespace gpu_test {
namespace {

__global__ void draw(ticket_job job) { job(thread_index()); }
__global__ void count(tally_job job) { job(thread_index()); }
__global__ void meet(meet_job job) { job(usher::team::grid()); }

__global__ void hold_workers(hold_job job) {
  if (threadIdx.x / 32 < job.absent) return;
  job.queue.drain<usher::task_scope::warp>([&](int /*task*/, usher::worker<int>& /*worker*/) {
    if (threadIdx.x % 32 != 0) return;
    job.started.fetch_add(1);
    job.go.wait(0);
  });
}

__global__ void visit(range_job job) {
  job.range.for_each([&](u64 index) { job.visited[index] = 1; });
}

__global__ void trap_in_section(trap_job job) {
  job.lock.lock();
  job.holding.store(1);
  job.go.wait(0);
  __trap();
}

__global__ void lock_both_ways(mixed_lock_job job) {
  for (unsigned turn = 0; turn < threadIdx.x / 64; ++turn) {
    const usher::lock_guard alone{job.lock};
    ++job.count[0];
  }
  const usher::block_lock_guard together{job.lock};
  if (threadIdx.x == 0) ++job.count[0];
}

template <unsigned Nanoseconds>
__global__ void doze() {
  __nanosleep(Nanoseconds);
}

}  // namespace

const void* ticket_kernel() { return reinterpret_cast<const void*>(&draw); }
const void* tally_kernel() { return reinterpret_cast<const void*>(&count); }
const void* meet_kernel() { return reinterpret_cast<const void*>(&meet); }
const void* range_kernel() { return reinterpret_cast<const void*>(&visit); }
const void* trap_kernel() { return reinterpret_cast<const void*>(&trap_in_section); }

const void* mixed_lock_kernel() { return reinterpret_cast<const void*>(&lock_both_ways); }

USHER_HOST_DEVICE void heavy_job::operator()(const usher::team& all) const {
  constexpr int width = 100;
  float cells[width];
  USHER_UNROLL
  for (int i = 0; i < width; ++i) cells[i] = static_cast<float>(all.rank() + i);
  for (int step = 0; step < steps; ++step) {
    USHER_UNROLL
    for (int i = 0; i < width; ++i) cells[i] = (cells[i] + cells[(i + 1) % width]) / 2;
  }
  if (cells[0] >= 0) done.fetch_add(1);
}

USHER_HOST_DEVICE void heavy_block_job::operator()(const usher::team& all) const {
  queue.drain<usher::task_scope::block>(
      [&](int steps, usher::worker<int>& /*worker*/) { heavy_job{steps, done}(all); });
}

void watch(const usher::participant& who, CUstream_st* stream) { who.watch(stream); }

const void* hold_kernel() { return reinterpret_cast<const void*>(&hold_workers); }

const void* unloaded_kernel() {
  static const std::array<void (*)(), 3> kernels{&doze<1>, &doze<2>, &doze<3>};
  static std::size_t used = 0;
  return reinterpret_cast<const void*>(kernels.at(used++));
}

void launch(const usher::participant& who, std::size_t count, const ticket_job& job) {
  who.launch(count, job);
}

void launch(const usher::participant& who, std::size_t count, const compare_job& job) {
  who.launch(count, job);
}

void launch_team(const usher::participant& who, const heavy_job& job, usher::team_shape shape) {
  who.launch_team(job, shape);
}

void launch_team(const usher::participant& who, const heavy_block_job& job,
                 usher::team_shape shape) {
  who.launch_team(job, shape);
}

void launch_team(const usher::participant& who, const meet_job& job, usher::team_shape shape) {
  who.launch_team(job, shape);
}
void launch_team(const usher::participant& who, const uts::walk& job) { who.launch_team(job); }

}  // namespace gpu_test
