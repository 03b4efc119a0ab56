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

/// In one call of `drain_rounds`, or else in a loop of `drain` and `next_round`.
template <bool InOneCall>
struct run_rounds {
  usher::work_queue_ref<unsigned> queue;
  usher::barrier_ref meeting;
  word* total;

  __device__ void operator()(const usher::team& all) {
    word sum = 0;
    const auto run = [&](unsigned task, usher::worker<unsigned>& worker) {
      sum += task;
      worker.push_next(task);
    };
    unsigned step = 0;
    if constexpr (InOneCall) {
      queue.drain_rounds(all, meeting, run, [&] { return ++step != steps; });
    } else {
      for (; step != steps; ++step) {
        queue.drain(run);
        queue.next_round(all, meeting);
      }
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

/// It opens its round itself, or else follows a kernel that has.
template <bool Opens>
struct sum_range {
  usher::work_range_ref range;
  usher::barrier_ref meeting;
  word* total;

  __device__ void operator()(const usher::team& all) const {
    word sum = 0;
    const auto add = [&](word index) { sum += index; };
    if constexpr (Opens) {
      range.for_each(all, meeting, add);
    } else {
      range.for_each(add);
    }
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

/// A new queue each time, whose first round deals the tasks out to all participants.
template <bool InOneCall>
double time_rounds(usher::arbiter& arbiter, const std::vector<participant>& parts,
                   const usher::barrier& meeting) {
  const usher::work_queue<unsigned> queue{arbiter};
  std::vector<unsigned> tasks(round_tasks);
  std::iota(tasks.begin(), tasks.end(), 0);
  queue.push(tasks);
  queue.close();
  const card_words totals{parts};
  const double time = microseconds_a_step([&] {
    for (const participant& p : parts)
      p.launch_team(run_rounds<InOneCall>{queue.ref(p), meeting.ref(p), totals.on(p)}, block_each);
    arbiter.wait();
  });
  verify(totals.sum() == steps * sum_below(round_tasks), "the tasks of every round");
  return time;
}

double time_empty_launches(usher::arbiter& arbiter, const std::vector<participant>& parts) {
  return microseconds_a_step([&] {
    for (unsigned step = 0; step < steps; ++step) {
      for (const participant& p : parts) p.launch_team(do_nothing{});
      arbiter.wait();
    }
  });
}

}  // namespace

void round_step(suite& run) {
  usher::arbiter arbiter;
  const std::vector<participant> parts = run.attach_every_card(arbiter, 4);
  const usher::barrier meeting{arbiter, parts.size()};
  const auto only_meetings = [&] {
    return microseconds_a_step([&] {
      for (const participant& p : parts) p.launch_team(only_meet{meeting.ref(p)}, block_each);
      arbiter.wait();
    });
  };
  const std::vector<summary> times = suite::interleave(
      {[&] { return time_rounds<true>(arbiter, parts, meeting); },
       [&] { return time_rounds<false>(arbiter, parts, meeting); }, only_meetings});
  run.add({"round_step", "us", times[0], times[2], run.on_one_card(at_most(4))});
  run.add({"round_step_in_two_calls", "us", times[1], times[2]});
}

void graph_step(suite& run) {
  usher::arbiter arbiter;
  const std::vector<participant> parts = run.attach_every_card(arbiter, 4);
  const usher::barrier meeting{arbiter, parts.size()};
  const usher::work_range range{arbiter, step_indices};
  std::vector<card_words> totals;  // one for each participant, as separate cards would have
  std::vector<word*> own_total;
  using graph_list = std::vector<std::shared_ptr<CUgraphExec_st>>;
  graph_list one_kernel;
  graph_list two_kernels;
  std::vector<cudaStream_t> streams;
  for (const participant& p : parts) {
    word* const total = own_total.emplace_back(totals.emplace_back(std::vector{p}).on(p));
    streams.push_back(p.stream());
    one_kernel.push_back(
        capture(p, [&] { p.launch_team(sum_range<true>{range.ref(p), meeting.ref(p), total}); }));
    two_kernels.push_back(capture(
        p, [&] { p.launch_team(sum_range<false>{range.next_round(p, meeting), {}, total}); }));
  }
  const auto sum = [&] {
    word all = 0;
    for (const card_words& one : totals) all += one.sum();
    return all;
  };
  const auto checked = [&](auto way) {
    const word before = sum();
    const double time = way();
    verify(sum() - before == steps * sum_below(step_indices), "the indices of every step");
    return time;
  };
  const auto replay = [&](const graph_list& graphs) {
    return microseconds_a_step([&] {
      for (unsigned step = 0; step < steps; ++step) {
        for (const participant& p : parts)
          check(cudaGraphLaunch(graphs[p.index()].get(), streams[p.index()]));
      }
      for (const participant& p : parts) p.watch(streams[p.index()]);
      arbiter.wait();
    });
  };
  const auto launch_part = [&](const participant& p, cudaStream_t stream) {
    const auto start_of = [&](std::size_t part) {
      return static_cast<unsigned>(step_indices * part / parts.size());
    };
    const unsigned begin = start_of(p.index());
    const unsigned end = start_of(p.index() + 1);
    sum_part<<<(end - begin + 255) / 256, 256, 0, stream>>>(begin, end, own_total[p.index()]);
  };
  const std::vector<summary> times = suite::interleave(
      {[&] { return checked([&] { return replay(one_kernel); }); },
       [&] { return checked([&] { return replay(two_kernels); }); },
       [&] { return checked([&] { return launch_and_synchronize(parts, launch_part); }); }});
  run.add({"graph_step", "us", times[0], times[2], run.on_one_card(at_most(1))});
  run.add({"graph_step_in_two_kernels", "us", times[1], times[2]});
}

// A launch costs more once the program has asked for the participant's stream, as the baseline
// must.
void launch_and_wait(suite& run) {
  usher::arbiter arbiter;
  usher::arbiter other;
  const std::vector<participant> parts = run.attach_every_card(arbiter, 4);
  const std::vector<participant> exposed = run.attach_every_card(other, 4);
  const auto launch_plainly = [](const participant& p, cudaStream_t stream) {
    stay_empty<<<p.multiprocessors(), 256, 0, stream>>>();
  };
  const std::vector<summary> times =
      suite::interleave({[&] { return launch_and_synchronize(exposed, launch_plainly); },
                         [&] { return time_empty_launches(arbiter, parts); },
                         [&] { return time_empty_launches(other, exposed); }});
  run.add({"launch_and_wait", "us", times[1], times[0], run.on_one_card(at_most(1.3))});
  run.add({"launch_and_wait_exposed", "us", times[2], times[0]});
}

}  // namespace bench
