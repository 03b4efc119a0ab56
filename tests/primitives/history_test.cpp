// Seeded random histories of atomics, checked for linearizability against the sequential model.
#include "primitives/atomic_model.hpp"
#include "primitives/linearizability.hpp"
#include "support/checks.hpp"

namespace test {
namespace {

enum class flavour { counting, one_kind_at_a_time, anything };

/// Floating-point operands are small whole numbers, so that no order of adding rounds.
template <class T>
T random_operand(u64 dice) {
  if (dice % 16 == 0) return T{};
  if (std::is_floating_point_v<T>) return static_cast<T>(static_cast<int>(dice >> 48) - 32'768);
  if (dice % 4 == 1) return static_cast<T>(dice >> 3);
  return static_cast<T>(static_cast<std::int64_t>(dice) >> 39);
}

template <class T>
call<T> random_call(flavour kind, u64 seed, u64 thread, u64 step) {
  const u64 dice = mix(mix(seed, thread), step);
  call<T> c{.order = dice % 2 == 0 ? usher::memory_order::relaxed : usher::memory_order::seq_cst,
            .operand = random_operand<T>(mix(dice)),
            .expects_last_seen = true};
  // Every thread opens with the same sort of add, so that they meet in one batch.
  if (step == 0) return {.what = operation::add, .operand = 1};
  if (kind == flavour::counting) {
    c.what = dice % 5 == 0 ? operation::load : operation::add;
    c.operand = 1;
    return c;
  }
  c.what = static_cast<operation>(mix(kind == flavour::anything ? dice : seed + step, 2) %
                                  operation_count<T>);
  // A store tells the checker nothing, so several at once would make its search explode.
  if (c.what == operation::store && thread != 1) c.what = operation::exchange;
  // Each mask changes few bits, or else the value would stick at all zeros or all ones.
  if constexpr (std::is_integral_v<T>) {
    const auto few = static_cast<T>(mix(dice, 3) & mix(dice, 4) & mix(dice, 5));
    if (c.what == operation::bit_or) c.operand = few;
    if (c.what == operation::bit_and) c.operand = ~few;
  }
  if (c.what == operation::exchange || c.what == operation::compare_exchange) {
    c.operand = static_cast<T>(std::is_integral_v<T> ? mix(dice, 6) : mix(dice, 6) >> 42);
  }
  return c;
}

template <class T>
history history_of(const usher::buffer<call<T>>& calls, u64 each, T last) {
  history threads(calls.size() / each);
  for (u64 i = 0; i < calls.size(); ++i) {
    const call<T>& c = calls[i];
    const auto found = c.what == operation::store ? std::nullopt : std::optional{bits(c.result)};
    threads[i / each].push_back({c.started, c.ended, found, bits(value_after(c, c.result))});
  }
  threads.push_back({{~u64{0}, ~u64{0}, bits(last), bits(last)}});
  return threads;
}

/// Starts each participant's threads while the arbiter is paused, so that their calls combine.
template <class T>
void check_history(rig& rig, flavour kind, bool on_array, u64 seed) {
  const u64 each = rig.sized(60, 10);
  // Where values can repeat, the search for an order grows steeply with the calls in flight.
  const auto threads_of = [kind](const usher::participant& p) {
    return sized(p, p.multiprocessors(), kind == flavour::counting ? 288 : 40);
  };
  u64 threads = 1;
  for (const usher::participant& p : rig.participants) threads += threads_of(p);
  const usher::atomic<T> single{rig.arbiter, 100};
  const usher::atomic_array<T> array{rig.arbiter, 2, 100};
  const usher::buffer<call<T>> calls{rig.arbiter, threads * each};
  const usher::buffer<u64> ticks{rig.arbiter, 1};
  for (u64 i = 0; i < calls.size(); ++i) calls[i] = random_call<T>(kind, seed, i / each, i % each);

  const bool shared_clock = rig[0].is_gpu();
  std::vector<caller<T>> kernels;
  u64 first = 1;
  for (const usher::participant& p : rig.participants) {
    kernels.push_back({single.ref(p), array.ref(p), on_array, calls.ref(p).data() + first * each,
                       each, shared_clock ? ticks.ref(p).data() : nullptr});
    first += threads_of(p);
  }
  const auto run = [&] {
    {
      const arbiter_pause pause{rig.arbiter};
      for (const usher::participant& p : rig.participants) {
        launch(p, threads_of(p), kernels[p.index()]);
      }
      for (u64 thread = 1; thread < threads; ++thread) {
        await("a thread's first call", [&] { return peek(calls[thread * each].started) != 0; });
      }
    }
    const u64* clock = shared_clock ? ticks.data() : nullptr;
    if (on_array) {
      make_calls(array[1], calls.data(), each, clock);
    } else {
      make_calls(single, calls.data(), each, clock);
    }
    rig.arbiter.wait();
  };
  u64& count = ticks[0] = 1;
  if (shared_clock) {
    with_background([&] { poke(count, usher::detail::now() / 256); }, run);
  } else {
    run();
  }

  CAPTURE(sizeof(T), std::is_integral_v<T>, std::is_signed_v<T>, kind, on_array, seed);
  CHECK(std::ranges::all_of(calls, verdict_is_right<T>));
  history recorded = history_of(calls, each, on_array ? array[1].load() : single.load());
  CHECK(is_linearizable(recorded, bits(T{100})));
  if (kind != flavour::counting) return;
  // The same history must fail once one add repeats another's result.
  recorded[1][0].found = recorded[2][0].found;
  recorded[1][0].left = recorded[2][0].left;
  CHECK_FALSE(is_linearizable(recorded, bits(T{100})));
}

template <class T>
void check_histories(rig& rig) {
  for (u64 seed = 0; seed < rig.sized(4, 2); ++seed) {
    for (const flavour kind : {flavour::counting, flavour::one_kind_at_a_time, flavour::anything}) {
      check_history<T>(rig, kind, seed == 1, mix(seed, sizeof(T)));
    }
  }
}

TEST_CASE("random histories of every atomic type are linearizable") {
  rig rig{{6, 3, 2}};
  check_histories<std::int32_t>(rig);
  check_histories<std::uint32_t>(rig);
  check_histories<std::int64_t>(rig);
  check_histories<std::uint64_t>(rig);
  check_histories<float>(rig);
  check_histories<double>(rig);
}

TEST_CASE("the checker accepts any order of calls that overlap") {
  CHECK(is_linearizable({{{1, 9, 1, 2}}, {{2, 8, 0, 1}}, {{3, 4, 1, 1}}}, 0));
  // Only going back on the first choice finds these orders.
  CHECK(is_linearizable({{{1, 9, 0, 5}, {10, 11, 5, 5}}, {{1, 9, 0, 1}, {2, 9, 1, 0}}}, 0));
  CHECK(is_linearizable({{{1, 9, 0, 1}, {2, 9, 1, 0}}, {{1, 9, 0, 5}, {10, 11, 5, 5}}}, 0));
  CHECK(is_linearizable({{{1, 9, {}, 3}}, {{1, 9, {}, 4}}, {{10, 11, 4, 4}}}, 0));
}

TEST_CASE("the checker rejects bad histories") {
  // A lost update.
  CHECK_FALSE(is_linearizable({{{1, 9, 0, 1}}, {{1, 9, 0, 1}}}, 0));
  // A range leased ahead: the later call gets the earlier ticket.
  CHECK_FALSE(is_linearizable({{{1, 2, 1, 2}}, {{3, 4, 0, 1}}}, 0));
  // A stale load.
  CHECK_FALSE(is_linearizable({{{1, 2, {}, 3}}, {{3, 4, 0, 0}}}, 0));
  // An invented value.
  CHECK_FALSE(is_linearizable({{{1, 9, 0, 1}}, {{1, 9, 7, 7}}}, 0));
  // One thread sees time run backward.
  CHECK_FALSE(is_linearizable({{{1, 9, 0, 1}}, {{5, 5, 1, 1}, {5, 5, 0, 0}}}, 0));
}

}  // namespace
}  // namespace test
