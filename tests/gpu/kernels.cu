#include "gpu/kernels.hpp"

#include <array>

#include "gpu/thread_index.cuh"

namespace gpu_test {
namespace {

__global__ void draw(ticket_job job) { job(thread_index()); }
__global__ void count(tally_job job) { job(thread_index()); }
__global__ void meet(meet_job job) { job(usher::team::grid()); }

__global__ void trap_in_section(trap_job job) {
  job.lock.lock();
  job.holding.store(1);
  job.go.wait(0);
  __trap();
}

template <unsigned Nanoseconds>
__global__ void doze() {
  __nanosleep(Nanoseconds);
}

}  // namespace

const void* ticket_kernel() { return reinterpret_cast<const void*>(&draw); }
const void* tally_kernel() { return reinterpret_cast<const void*>(&count); }
const void* meet_kernel() { return reinterpret_cast<const void*>(&meet); }
const void* trap_kernel() { return reinterpret_cast<const void*>(&trap_in_section); }

const void* unloaded_kernel() {
  static const std::array<void (*)(), 3> kernels{&doze<1>, &doze<2>, &doze<3>};
  static std::size_t used = 0;
  return reinterpret_cast<const void*>(kernels.at(used++));
}

void launch(const usher::participant& who, std::size_t count, const ticket_job& job) {
  who.launch(count, job);
}

void launch_team(const usher::participant& who, const meet_job& job) { who.launch_team(job); }
void launch_team(const usher::participant& who, const uts::walk& job) { who.launch_team(job); }

}  // namespace gpu_test
