// On the host, whatever the machine has: workers of unequal speed, crowds of threads, copies, and a
// long run's memory.
#include <unistd.h>

#include <array>
#include <fstream>
#include <latch>
#include <mutex>
#include <numeric>
#include <thread>

#include "cases.hpp"

namespace bench {
namespace {

using std::uint64_t;

/// Three workers at 1x, 3x and 15x, on tasks of skewed cost. They sleep, and so need no core each.
class unequal_workers {
 public:
  explicit unequal_workers(uint64_t tasks) : tasks_(tasks) {
    std::iota(tasks_.begin(), tasks_.end(), 0);
  }

  double with_queue() {
    const usher::work_queue<uint64_t> queue{arbiter_};
    queue.push(tasks_);
    queue.close();
    return seconds_with(workers_.size(), [&](const usher::participant& p, auto work) {
      queue.ref(p).drain([&](uint64_t task, usher::worker<uint64_t>& /*unused*/) { work(task); });
    });
  }

  double with_range() {
    const usher::work_range range{arbiter_, tasks_.size()};
    return seconds_with(workers_.size(), [&](const usher::participant& p, auto work) {
      range.ref(p).for_each(work);
    });
  }

  /// The fastest `count` workers take equal numbers of tasks.
  double split_among(std::size_t count) {
    return seconds_with(count, [&](const usher::participant& p, auto work) {
      for (uint64_t task = p.index(); task < tasks_.size(); task += count) work(task);
    });
  }

 private:
  template <class Share>
  double seconds_with(std::size_t count, Share share) {
    static constexpr std::array<uint64_t, 3> microseconds_per_unit{400, 1200, 6000};
    std::array<uint64_t, 3> sums{};
    const double seconds = seconds_for([&] {
      for (std::size_t i = 0; i < count; ++i) {
        workers_[i].launch(1, [&, i](std::size_t /*index*/) {
          share(workers_[i], [&](uint64_t task) {
            const uint64_t units = task % 8 == 0 ? 4 : 1;
            std::this_thread::sleep_for(
                std::chrono::microseconds{units * microseconds_per_unit[i]});
            sums[i] += task;
          });
        });
      }
      arbiter_.wait();
    });
    verify(std::reduce(sums.begin(), sums.end()) == sum_below(tasks_.size()), "the tasks' sum");
    return seconds;
  }

  std::vector<uint64_t> tasks_;
  usher::arbiter arbiter_;
  std::array<usher::participant, 3> workers_{arbiter_.attach_cpu(1), arbiter_.attach_cpu(1),
                                             arbiter_.attach_cpu(1)};
};

double resident_megabytes() {
  double mapped = 0;
  double resident = 0;
  std::ifstream pages{"/proc/self/statm"};
  verify(static_cast<bool>(pages >> mapped >> resident), "/proc/self/statm");
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

/// Creates one object of each kind that the arbiter serves, uses it, and destroys it.
void use_new_objects(usher::arbiter& arbiter, const usher::participant& who) {
  const usher::atomic<uint64_t> sum{arbiter};
  const usher::mutex lock{arbiter};
  const usher::counting_semaphore permits{arbiter, 1};
  const usher::barrier meeting{arbiter, 1};
  const usher::work_range range{arbiter, 8};
  const usher::work_queue<uint64_t> queue{arbiter, {}, {.pinned_bytes = 32U << 10}};
  queue.push(8);
  queue.close();
  who.launch(1, [&](std::size_t /*index*/) {
    const usher::lock_guard guard{lock.ref(who)};
    permits.ref(who).acquire();
    meeting.ref(who).arrive_and_wait();
    range.ref(who).for_each([&](uint64_t index) { sum.ref(who).fetch_add(index); });
    queue.ref(who).drain(
        [&](uint64_t task, usher::worker<uint64_t>& /*unused*/) { sum.ref(who).fetch_add(task); });
    permits.ref(who).release();
  });
  arbiter.wait();
  verify(sum.load() == sum_below(9), "the sum of a round");
}

/// Microseconds a section, of `sections` that this many host threads share.
double time_in_crowd(usher::arbiter& arbiter, unsigned threads, unsigned sections) {
  const usher::mutex lock{arbiter};
  unsigned done = 0;
  std::latch start{threads + 1};
  std::latch end{threads};
  std::vector<std::jthread> crowd(threads);
  for (std::jthread& one : crowd) {
    one = std::jthread{[&] {
      start.arrive_and_wait();
      for (unsigned i = 0; i < sections / threads; ++i) {
        const std::lock_guard held{lock};
        ++done;
      }
      end.arrive_and_wait();
    }};
  }
  const double seconds = seconds_for([&] {
    start.count_down();
    end.wait();
  });
  verify(done == sections, "the count of sections");
  return seconds * 1e6 / sections;
}

}  // namespace

void host_crowd(suite& run) {
  usher::arbiter arbiter;
  const unsigned sections = run.brief ? 128 : 32'768;
  run.compare(
      "host_crowd", "us", [&] { return time_in_crowd(arbiter, run.brief ? 128 : 1024, sections); },
      [&] { return time_in_crowd(arbiter, 64, sections); });
}

void unequal_speeds(suite& run) {
  unequal_workers ways{run.brief ? 6U : 600U};
  const std::vector<summary> times =
      suite::interleave({[&] { return ways.with_queue(); }, [&] { return ways.with_range(); },
                         [&] { return ways.split_among(1); }, [&] { return ways.split_among(3); }});
  run.add({"unequal_speeds", "s", times[0], times[2], at_most(1)});
  run.add({"unequal_speeds_range", "s", times[1], times[2], at_most(1)});
  run.add({"unequal_speeds_even_split", "s", times[3], times[2]});
}

void memory_growth(suite& run) {
  usher::arbiter arbiter{{.pinned_bytes = 1U << 20, .local_bytes = 8U << 20}};
  const usher::participant who = arbiter.attach_cpu(1);
  const auto after_rounds = [&] {
    for (int round = 0; round < (run.brief ? 5 : 12'000); ++round) use_new_objects(arbiter, who);
    return summary{resident_megabytes()};
  };
  // Objects go round the pools and the directory before anything is used twice, so memory rises
  // until all of it has been touched.
  const summary warm = after_rounds();
  run.add({"memory_growth", "MB", after_rounds(), warm, at_most(1.05)});
}

void array_copy(suite& run) {
  const std::size_t size = std::size_t{1} << (run.brief ? 18 : 25);
  usher::arbiter arbiter;
  const usher::atomic_array<uint64_t> array{arbiter, size};
  std::vector<uint64_t> values(size);
  std::iota(values.begin(), values.end(), 1);
  array.copy_from(values);
  const auto rate = [&](const auto& copy) {
    std::vector<uint64_t> result;
    const double seconds = seconds_for([&] { result = copy(); });
    verify(result == values, "the copy");
    return static_cast<double>(size * sizeof(uint64_t)) / seconds;
  };
  const auto plain_copy = [&] {
    std::vector<uint64_t> result = usher::detail::large_vector<uint64_t>(size);
    std::ranges::copy(values, result.begin());
    return result;
  };
  run.compare(
      "array_copy", "B/s", [&] { return rate([&] { return array.to_vector(); }); },
      [&] { return rate(plain_copy); });
}

}  // namespace bench
