#include "primitives/step_kernels.hpp"

#include <memory>
#include <stdexcept>

#include "support/instantiate.cuh"

namespace test {

USHER_TEST_TEAM_KERNEL(visit_tiles<usher::task_scope::thread>);
USHER_TEST_TEAM_KERNEL(visit_tiles<usher::task_scope::warp>);
USHER_TEST_TEAM_KERNEL(visit_tiles<usher::task_scope::block>);
USHER_TEST_TEAM_KERNEL(step_range);
USHER_TEST_TEAM_KERNEL(step_range_at_once);
USHER_TEST_TEAM_KERNEL(step_queue);
USHER_TEST_TEAM_KERNEL(drain_steps<usher::task_scope::thread>);
USHER_TEST_TEAM_KERNEL(drain_steps<usher::task_scope::warp>);
USHER_TEST_TEAM_KERNEL(drain_steps<usher::task_scope::block>);
USHER_TEST_TEAM_KERNEL(sum_slice);
// Capped, so that the team has a warp for every workspace.
template <>
void launch_team(const usher::participant& who, const drain_between& kernel,
                 usher::team_shape shape) {
  who.launch_team(kernel, shape);
}

usher::work_range_ref next_round(const usher::work_range& range, const usher::participant& who,
                                 const usher::barrier& meeting) {
  return range.next_round(who, meeting);
}

usher::work_queue_ref<creature> next_round(const usher::work_queue<creature>& queue,
                                           const usher::participant& who,
                                           const usher::barrier& meeting) {
  return queue.next_round(who, meeting);
}

std::function<void()> captured([[maybe_unused]] const usher::participant& who,
                               std::function<void()> enqueue) {
#if defined(__CUDACC__)
  if (who.is_gpu()) {
    const auto check = [](cudaError_t result) {
      if (result != cudaSuccess) throw std::runtime_error{cudaGetErrorString(result)};
    };
    const usher::context_scope scope = who.make_current();
    cudaStream_t stream = who.stream();
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t ready = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    enqueue();
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&ready, graph, 0));
    check(cudaGraphDestroy(graph));
    return [=, kept = std::shared_ptr<CUgraphExec_st>{ready, &cudaGraphExecDestroy}] {
      check(cudaGraphLaunch(kept.get(), stream));
      who.watch(stream);
    };
  }
#endif
  return enqueue;
}

}  // namespace test
