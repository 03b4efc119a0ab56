// The cost of one time step: as a round inside a kernel, as a replayed graph, and as a launch.
#include <numeric>

#include "cases.hpp"
#include "cuda_support.cuh"

namespace bench {
namespace {

using usher::participant;

constexpr unsigned steps = 500;
constexpr unsigned round_tasks = 1000;
constexpr unsigned step_indices = 100'000;
constexpr usher::team_shape block_each{256, 1};

struct run_rounds {
  usher::work_queue_ref<unsigned> queue;
  usher::barrier_ref meeting;
  word* total;

  __device__ void operator()(const usher::team& all) {
    word sum = 0;
    for (unsigned step = 0; step < steps; ++step) {
      queue.drain([&](unsigned task, usher::worker<unsigned>& worker) {
        sum += task;
        worker.push_next(task);
      });
      queue.next_round(all, meeting);
    }
    add_to_total(total, sum);
  }
};

struct only_meet {
  usher::barrier_ref meeting;

  __device__ void operator()(const usher::team& all) const {
    for (unsigned step = 0; step < steps; ++step) meeting.arrive_and_wait(all);
  }
};

struct sum_range {
  usher::work_range_ref range;
  word* total;

  __device__ void operator()(const usher::team& /*all*/) const {
    word sum = 0;
    range.for_each([&](word index) { sum += index; });
    add_to_total(total, sum);
  }
};

struct do_nothing {
  __device__ void operator()(const usher::team& /*all*/) const {}
};

__global__ void sum_part(unsigned begin, unsigned end, word* total) {
  const unsigned index = begin + blockIdx.x * blockDim.x + threadIdx.x;
  add_to_total(total, index < end ? index : 0);
}

__global__ void stay_empty() {}

template <class Work>
double microseconds_a_step(Work work) {
  return seconds_for(work) * 1e6 / steps;
}

/// In each step the host calls `launch(p, stream)` for each participant, and then synchronizes.
template <class Launch>
double launch_and_synchronize(const std::vector<participant>& parts, Launch launch) {
  std::vector<cudaStream_t> streams(parts.size());
  std::ranges::transform(parts, streams.begin(), &participant::stream);
  return microseconds_a_step([&] {
    for (unsigned step = 0; step < steps; ++step) {
      for (const participant& p : parts) {
        const card_scope scope{p};
        launch(p, streams[p.index()]);
      }
      for (cudaStream_t stream : streams) check(cudaStreamSynchronize(stream));
    }
  });
}

template <class Enqueue>
std::shared_ptr<CUgraphExec_st> capture(const participant& p, Enqueue enqueue) {
  const usher::context_scope scope = p.make_current();
  cudaStream_t stream = p.stream();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t ready = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  enqueue();
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&ready, graph, 0));
  check(cudaGraphDestroy(graph));
  return {ready, &cudaGraphExecDestroy};
}

}  // namespace

void round_step(suite& run) {
  usher::arbiter arbiter;
  const std::vector<participant> parts = run.attach_every_card(arbiter, 4);
  const usher::barrier meeting{arbiter, parts.size()};
  const usher::work_queue<unsigned> queue{arbiter};
  std::vector<unsigned> tasks(round_tasks);
  std::iota(tasks.begin(), tasks.end(), 0);
  queue.push(tasks);
  queue.close();
  run.compare(
      "round_step", "us",
      [&] {
        const card_words totals{parts};
        const double time = microseconds_a_step([&] {
          for (const participant& p : parts)
            p.launch_team(run_rounds{queue.ref(p), meeting.ref(p), totals.on(p)}, block_each);
          arbiter.wait();
        });
        verify(totals.sum() == steps * sum_below(round_tasks), "the tasks of every round");
        return time;
      },
      [&] {
        return microseconds_a_step([&] {
          for (const participant& p : parts) p.launch_team(only_meet{meeting.ref(p)}, block_each);
          arbiter.wait();
        });
      },
      run.on_one_card(at_most(4)));
}

void graph_step(suite& run) {
  usher::arbiter arbiter;
  const std::vector<participant> parts = run.attach_every_card(arbiter, 4);
  const usher::barrier meeting{arbiter, parts.size()};
  const usher::work_range range{arbiter, step_indices};
  const card_words totals{parts};
  std::vector<std::shared_ptr<CUgraphExec_st>> graphs;
  std::vector<cudaStream_t> streams;
  for (const participant& p : parts) {
    streams.push_back(p.stream());
    graphs.push_back(
        capture(p, [&] { p.launch_team(sum_range{range.next_round(p, meeting), totals.on(p)}); }));
  }
  const auto checked = [&](auto way) {
    const word before = totals.sum();
    const double time = way();
    verify(totals.sum() - before == steps * sum_below(step_indices), "the indices of every step");
    return time;
  };
  const auto replay = [&] {
    for (unsigned step = 0; step < steps; ++step) {
      for (const participant& p : parts)
        check(cudaGraphLaunch(graphs[p.index()].get(), streams[p.index()]));
    }
    for (const participant& p : parts) p.watch(streams[p.index()]);
    arbiter.wait();
  };
  const auto launch_part = [&](const participant& p, cudaStream_t stream) {
    const auto start_of = [&](std::size_t part) {
      return static_cast<unsigned>(step_indices * part / parts.size());
    };
    const unsigned begin = start_of(p.index());
    const unsigned end = start_of(p.index() + 1);
    sum_part<<<(end - begin + 255) / 256, 256, 0, stream>>>(begin, end, totals.on(p));
  };
  run.compare(
      "graph_step", "us", [&] { return checked([&] { return microseconds_a_step(replay); }); },
      [&] { return checked([&] { return launch_and_synchronize(parts, launch_part); }); },
      run.on_one_card(at_most(1)));
}

void launch_and_wait(suite& run) {
  usher::arbiter arbiter;
  const std::vector<participant> parts = run.attach_every_card(arbiter, 4);
  run.compare(
      "launch_and_wait", "us",
      [&] {
        return microseconds_a_step([&] {
          for (unsigned step = 0; step < steps; ++step) {
            for (const participant& p : parts) p.launch_team(do_nothing{});
            arbiter.wait();
          }
        });
      },
      [&] {
        return launch_and_synchronize(parts, [](const participant& p, cudaStream_t stream) {
          stay_empty<<<p.multiprocessors(), 256, 0, stream>>>();
        });
      },
      run.on_one_card(at_most(1.3)));
}

}  // namespace bench
