// What one thread waits for one fetch_add, and what an idle arbiter costs.
#include <algorithm>
#include <atomic>
#include <ctime>
#include <thread>
#include <utility>

#include "bare.hpp"
#include "cases.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

/// Times `groups` runs of `calls` calls.
template <usher::memory_order Order>
struct take_tickets {
  usher::atomic_ref<std::uint64_t> counter;
  usher::buffer_ref<std::uint64_t> times;  // and, last, the sum of the tickets
  unsigned groups;
  unsigned calls;

  USHER_HOST_DEVICE void operator()(std::size_t /*index*/) const {
    std::uint64_t sum = 0;
    for (unsigned group = 0; group < groups; ++group) {
      const std::uint64_t start = nanoseconds();
      for (unsigned call = 0; call < calls; ++call) sum += counter.fetch_add(1, Order);
      times[group] = nanoseconds() - start;
    }
    times[groups] = sum;
  }
};

class probe {
 public:
  explicit probe(const suite& run)
      : who{run.attach_one(arbiter)}, calls_{run.brief ? 200U : 10'000U} {}

  template <usher::memory_order Order = usher::memory_order::relaxed>
  double mean() {
    wake_arbiter();
    return measure<Order>(1, calls_).front() / calls_;
  }

  double percentile_99() {
    wake_arbiter();
    std::vector<double> each = measure<usher::memory_order::relaxed>(calls_, 1);
    std::ranges::sort(each);
    return each[each.size() * 99 / 100];
  }

  double one_call_after(std::chrono::milliseconds lull) {
    std::this_thread::sleep_for(lull);
    return measure<usher::memory_order::relaxed>(1, 1).front();
  }

  usher::arbiter arbiter;
  const usher::participant who;

 private:
  /// It has slept through the other trials, and `latency_after_idling` is the case for that wait. A
  /// bare trial's server never sleeps.
  void wake_arbiter() { measure<usher::memory_order::relaxed>(1, 1); }

  /// Microseconds for each group. It makes no request before the launch, which would wake the
  /// arbiter.
  template <usher::memory_order Order>
  std::vector<double> measure(unsigned groups, unsigned calls) {
    who.launch(1, take_tickets<Order>{counter_.ref(who), times_.ref(who), groups, calls});
    arbiter.wait();
    const std::uint64_t before = std::exchange(issued_, issued_ + std::uint64_t{groups} * calls);
    verify(times_[groups] == sum_below(issued_) - sum_below(before), "tickets");
    std::vector<double> microseconds(groups);
    for (unsigned i = 0; i < groups; ++i) microseconds[i] = static_cast<double>(times_[i]) / 1e3;
    return microseconds;
  }

  unsigned calls_;
  std::uint64_t issued_ = 0;
  usher::atomic<std::uint64_t> counter_{arbiter};
  usher::buffer<std::uint64_t> times_{arbiter, calls_ + 1};
};

/// Microseconds for a word to go to another core and back.
double round_trip_between_threads(std::uint64_t trips) {
  alignas(128) std::atomic<std::uint64_t> request = 0;
  alignas(128) std::atomic<std::uint64_t> reply = 0;
  const auto await = [](const std::atomic<std::uint64_t>& word, std::uint64_t trip) {
    for (unsigned spins = 0; word.load(std::memory_order_acquire) != trip; ++spins) {
      if (spins > 4096) std::this_thread::yield();
    }
  };
  const std::jthread server{[&] {
    for (std::uint64_t trip = 1; trip <= trips; ++trip) {
      await(request, trip);
      reply.store(trip, std::memory_order_release);
    }
  }};
  const double seconds = seconds_for([&] {
    for (std::uint64_t trip = 1; trip <= trips; ++trip) {
      request.store(trip, std::memory_order_release);
      await(reply, trip);
    }
  });
  return seconds * 1e6 / static_cast<double>(trips);
}

double bare_latency(const suite& run, [[maybe_unused]] const usher::participant& who,
                    [[maybe_unused]] unsigned delay) {
#if defined(__CUDACC__)
  if (run.gpu) return bare_round_trip(who, delay);
#endif
  return round_trip_between_threads(run.brief ? 200 : 10'000);
}

}  // namespace

void fetch_add_latency(suite& run) {
  probe one{run};
  std::vector<trial> trials{[&] { return one.mean(); },
                            [&] { return one.mean<usher::memory_order::seq_cst>(); },
                            [&] { return one.percentile_99(); }};
  for (unsigned delay = 0; delay <= (run.gpu ? 1000 : 0); delay += 250) {
    trials.emplace_back([&, delay] { return bare_latency(run, one.who, delay); });
  }
  const std::vector<summary> times = suite::interleave(trials);
  // The plain round trip polls at once. A bare kernel can time its first poll as usher does, and
  // the best of several delays is the floor.
  const summary best =
      *std::ranges::min_element(times.begin() + 3, times.end(), {}, &summary::median);
  run.add({"fetch_add_latency", "us", times[0], times[3],
           run.gpu ? std::optional{at_most(1.4)} : std::nullopt});
  if (run.gpu) run.add({"latency_beside_timed_polling", "us", times[0], best, at_most(1.4)});
  run.add({"seq_cst_latency", "us", times[1], times[3]});
  run.add({"p99_latency", "us", times[2], times[3]});
}

void latency_after_idling(suite& run) {
  probe one{run};
  run.compare(
      "latency_after_idling", "us", [&] { return one.one_call_after(run.brief ? 20ms : 300ms); },
      [&] { return one.mean(); });
}

void latency_at_scale(suite& run) {
  // The others are idle CPU participants: the arbiter polls their slots as it would a GPU's.
  probe alone{run};
  probe among_8{run};
  probe among_64{run};
  probe with_objects{run};
  for (int others = 0; others < 63; ++others) {
    if (others < 7) among_8.arbiter.attach_cpu();
    among_64.arbiter.attach_cpu();
  }
  std::vector<usher::atomic<std::uint64_t>> objects;
  for (int made = 1; made < (run.brief ? 100 : 10'000); ++made) {
    static_cast<void>(objects.emplace_back(with_objects.arbiter).ref(with_objects.who));
  }
  const std::vector<summary> times =
      suite::interleave({[&] { return alone.mean(); }, [&] { return among_8.mean(); },
                         [&] { return among_64.mean(); }, [&] { return with_objects.mean(); }});
  run.add({"latency_8_participants", "us", times[1], times[0]});
  run.add({"latency_64_participants", "us", times[2], times[0]});
  run.add({"latency_10000_objects", "us", times[3], times[0]});
}

void idle_cpu(suite& run) {
  const probe idle{run};
  const auto lull = run.brief ? 20ms : 400ms;
  const auto percent_of_a_core = [lull] {
    const std::clock_t before = std::clock();
    const double seconds = seconds_for([lull] { std::this_thread::sleep_for(lull); });
    return 100 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / seconds;
  };
  const summary used = suite::interleave({percent_of_a_core}).front();
  run.add({"idle_cpu", "% of core", used, summary{100}, at_most(0.02)});
}

}  // namespace bench
