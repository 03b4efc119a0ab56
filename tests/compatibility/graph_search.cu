// Shortest paths on every participant, and a tour of the other public names of usher 0.1.
// Every later release must compile and pass this file as it is.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <source_location>
#include <span>
#include <stdexcept>
#include <string>
#include <usher/usher.hpp>
#include <vector>

using participants = std::vector<usher::participant>;
using usher::errc;

constexpr unsigned vertices = 400;
constexpr unsigned degree = 4;
constexpr unsigned unreached = ~0U;

static void check(bool holds, std::source_location at = std::source_location::current()) {
  if (!holds) throw std::logic_error{"the check on line " + std::to_string(at.line()) + " failed"};
}

struct edge {
  unsigned to, length;
};

struct visit {
  unsigned vertex, distance;
};

struct make_edges {
  usher::work_range_ref indices;
  usher::buffer_ref<edge> edges;

  USHER_HOST_DEVICE void operator()(const usher::team&) const {
    indices.for_each([&](std::uint64_t i) {
      const auto hash = static_cast<unsigned>(((i + 1) * 0x9e3779b97f4a7c15) >> 40);
      const auto next = static_cast<unsigned>(i / degree + 1);  // a ring connects all vertices
      edges[i] = {(i % degree == 0 ? next : hash / 9) % vertices, 1 + hash % 9};
    });
  }
};

struct search {
  usher::work_queue_ref<visit> queue;
  usher::buffer_ref<edge> edges;
  usher::atomic_array_ref<unsigned> distances;

  USHER_HOST_DEVICE void operator()(const usher::team&) const {
    queue.drain([&](const visit& v, usher::worker<visit>& worker) {
      if (distances[v.vertex].load_cached() < v.distance) return;
      for (unsigned k = 0; k < degree; ++k) {
        const edge e = edges[v.vertex * degree + k];
        const unsigned distance = v.distance + e.length;
        const unsigned old = distances[e.to].fetch_min(distance, usher::memory_order::relaxed);
        if (distance < old) worker.push({e.to, distance});
      }
    });
  }
};

static std::vector<unsigned> search_serially(const usher::buffer<edge>& edges, unsigned source) {
  std::vector<unsigned> best(vertices, unreached);
  best[source] = 0;
  for (unsigned pass = 0; pass < vertices; ++pass) {
    for (std::uint64_t i = 0; i < edges.size(); ++i) {
      const auto [to, length] = edges[i];
      if (best[i / degree] != unreached) best[to] = std::min(best[to], best[i / degree] + length);
    }
  }
  return best;
}

static void find_shortest_paths(usher::arbiter& arbiter, const participants& all) {
  usher::buffer<edge> edges{arbiter, std::uint64_t{vertices} * degree, "edges"};
  usher::work_range indices{arbiter, edges.size()};
  for (const auto& p : all) p.launch_team(make_edges{indices.ref(p), edges.ref(p)});
  arbiter.wait();

  usher::work_queue<visit> queue{arbiter, "frontier"};
  for (const unsigned source : {0U, 17U, vertices - 1}) {
    usher::atomic_array<unsigned> distances{arbiter, vertices, unreached, "distances"};
    distances[source].store(0);
    queue.push({source, 0});
    queue.close();
    for (const auto& p : all) p.launch_team(search{queue.ref(p), edges.ref(p), distances.ref(p)});
    arbiter.wait();
    const std::vector<unsigned> found = distances.to_vector();
    check(found == search_serially(edges, source) && std::ranges::count(found, unreached) == 0);
    check(queue.wait() == errc::finished);
    queue.reset();
  }
}

struct tally {
  usher::mutex_array_ref locks;
  usher::counting_semaphore_ref turn;
  usher::buffer_ref<int> counts;  // one for each lock, and the last for the semaphore
  usher::atomic_array_ref<int> bins;
  usher::producer_ref<int> out;

  USHER_HOST_DEVICE void operator()(std::size_t i) const {
    {
      const usher::lock_guard guard{locks[i % locks.size()]};
      ++counts[i % locks.size()];
    }
    turn.acquire();
    ++counts[locks.size()];
    turn.release();
    bins[i % bins.size()].add(2);
    out.push(3);
  }
};

struct count_leaves {
  usher::work_queue_ref<int> depths;
  usher::atomic_ref<int> leaves;

  USHER_HOST_DEVICE void operator()(const usher::team&) const {
    int found = 0;
    depths.drain<usher::task_scope::thread>([&](const int& depth, usher::worker<int>& worker) {
      if (depth == 0) ++found;
      if (depth != 0) worker.push_n(2, [&](int) { return depth - 1; });
    });
    if (found != 0) leaves.fetch_add(found);
  }
};

struct meet {
  usher::exchange_ref<int> rows;
  usher::barrier_ref meeting;
  usher::atomic_ref<int> total;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    const auto view = rows.share(all, [&](std::uint64_t i) { return static_cast<int>(i + 1); });
    const int mine = all.rank() == 0 ? view.sum(rows.width() - 1) + view.at(rows.party(), 0) : 0;
    const int sum = meeting.arrive_and_reduce(all, mine, usher::reduction::sum);
    if (all.rank() == all.size() - 1) total.fetch_add(sum);
    meeting.arrive_and_wait(all);
  }
};

static void synchronize_participants(usher::arbiter& arbiter, const participants& all) {
  const auto n = static_cast<int>(all.size());
  usher::mutex_array locks{arbiter, 2, usher::object_name::per_machine("locks")};
  usher::counting_semaphore turn{arbiter, 1};
  usher::buffer<int> counts{arbiter, 3};
  usher::atomic_array<int> bins{arbiter, 4};
  usher::atomic<int> leaves{arbiter};
  usher::work_queue<int> depths{arbiter, "depths", usher::work_queue_options{.capacity = 1 << 16}};
  usher::producer<int> producer = depths.open_producer();
  for (const auto& p : all) {
    depths.push_to(p.index(), 0);
    p.launch(32, tally{locks.ref(p), turn.ref(p), counts.ref(p), bins.ref(p), producer.ref(p)});
  }
  for (const auto& p : all) p.wait();
  producer.close();
  depths.close();
  for (const auto& p : all) p.launch_team(count_leaves{depths.ref(p), leaves.ref(p)});
  arbiter.wait();
  check(counts[0] == 16 * n && std::accumulate(counts.begin(), counts.end(), 0) == 64 * n);
  check(bins.to_vector() == std::vector<int>(4, 16 * n) && leaves.load() == (32 * 8 + 1) * n);
  const usher::queue_stats stats = depths.stats();
  std::uint64_t tasks = 0;
  for (const usher::participant_stats& share : stats.participants) tasks += share.tasks;
  check(tasks == (32 * 15 + 1) * all.size());

  usher::exchange<int> rows{arbiter, all.size(), 5};
  usher::barrier meeting{arbiter, all.size()};
  usher::atomic<int> total{arbiter, 0, "total"};
  const usher::team_shape shape{.threads_per_block = 64, .blocks_per_multiprocessor = 1};
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i].launch_team(meet{rows.ref(all[i], i), meeting.ref(all[i]), total.ref(all[i])}, shape);
  }
  arbiter.wait();
  check(total.load() == n * n * (5 * n + 1));
}

template <class Call>
static errc error_of(const Call& call) {
  try {
    call();
  } catch (const usher::error& cause) {
    return cause.code();
  }
  return errc::ok;
}

static void use_atomics_and_locks(usher::arbiter& arbiter) {
  usher::atomic<std::uint64_t> word{arbiter, 12};
  check(word.fetch_or(3) == 12 && word.fetch_and(6) == 15 && word.fetch_xor(1) == 6);
  check(word.fetch_sub(2) == 7 && word.fetch_max(9) == 5 && word.exchange(1) == 9);
  std::uint64_t expected = 0;
  check(!word.compare_exchange(expected, 2) && word.compare_exchange(expected, 2));
  check(word.wait(1, usher::memory_order::acquire) == 2);
  check(word.wait_for(2, usher::duration::microseconds(100)) == errc::timed_out);

  usher::atomic_array<double> weights{arbiter, 3, 0.5};
  weights[2].add(1.0);
  weights.flush();
  std::vector<double> tail(2);
  weights.copy_to(tail, 1);
  check(tail == std::vector{0.5, 1.5});
  check(error_of([&] { weights[3].store(0); }) == errc::out_of_range);

  usher::mutex lock{arbiter, "lock"};
  check(error_of([&] { lock.unlock(); }) == errc::not_held);
  check(error_of([&] {
          const usher::lock_guard guard{lock};
          weights[3].store(0);
        }) == errc::out_of_range);
  const usher::status poisoned = lock.try_lock_for(std::chrono::seconds{30});
  check(!poisoned && poisoned.failed() && poisoned.code() == errc::owner_died);
  lock.recover();
  check(lock.try_lock() == errc::ok);
  const usher::snapshot state = arbiter.snapshot();
  check(std::ranges::any_of(state.objects, [](const usher::object_state& object) {
    return object.name == "lock" && object.kind == "mutex" && object.holders.size() == 1;
  }));
  lock.unlock();

  usher::counting_semaphore permits{arbiter, 0};
  check(permits.try_acquire() == errc::busy);
  permits.release(2);
  check(permits.try_acquire() && permits.try_acquire_for(usher::duration::seconds(30)));
}

static void work_on_the_host(usher::arbiter& arbiter) {
  usher::work_range range{arbiter, 100};
  std::uint64_t sum = 0;
  range.for_each_chunk([&](std::uint64_t begin, std::uint64_t end) { sum += end - begin; });
  range.reset();
  range.for_each([&](std::uint64_t i) { sum += i; });
  check(sum == range.size() + 4950);

  const usher::participant threads = arbiter.attach_cpu(2);
  usher::atomic<std::uint64_t> highest{arbiter};
  const auto ref = highest.ref(threads);
  threads.launch(10, [=] USHER_HOST_DEVICE(std::size_t i) { ref.fetch_max(i); });
  threads.wait();
  check(highest.load() == 9 && !threads.is_gpu() && threads.stream() == nullptr);

  usher::work_queue<int> queue{arbiter};
  const std::vector tasks{1, 2, 3};
  queue.push(std::span{tasks});
  check(error_of([&] { queue.reset(); }) == errc::not_finished);
  queue.close();
  check(queue.try_push(4) == errc::closed);
  int product = 1;
  {
    usher::consumer<int> consumer = queue.join();
    int task = 0;
    for (usher::status got = errc::retry; got != errc::finished;) {
      got = consumer.try_pop(task);
      check(!got.failed());
      if (!got) continue;
      if (task == 3) consumer.push(7);
      product *= task;
      consumer.done();
    }
  }
  check(product == 42);

  queue.reset();
  const auto give_up = [](const int&, usher::worker<int>& worker) { worker.cancel(); };
  check(queue.drain_for(usher::duration::milliseconds(1), give_up) == errc::timed_out);
  check(queue.try_push(1) == errc::ok && queue.drain(give_up) == errc::cancelled);

  arbiter.abort("the tour is over");
  check(error_of([&] { usher::atomic<int>{arbiter}.fetch_add(1); }) == errc::aborted);
}

int main() try {
  usher::arbiter_options options;
  options.heartbeat_limit = std::chrono::seconds{30};  // a loaded machine is not a dead one
  usher::arbiter arbiter{options};
  const participants all = arbiter.attach_all();
  for (const auto& p : all) check(p.is_gpu() == (p.device() >= 0) && p.multiprocessors() > 0);
  find_shortest_paths(arbiter, all);
  synchronize_participants(arbiter, all);
  use_atomics_and_locks(arbiter);
  work_on_the_host(arbiter);
  std::printf("passed on %zu participants\n", all.size());
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "%s\n", cause.what());
  return 1;
}
