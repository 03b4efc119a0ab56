// The library's counters start just below their wrap points. These tests watch them cross.
#include <bit>
#include <future>
#include <optional>

#include "primitives/sync_kernels.hpp"
#include "runtime/runtime.hpp"
#include "support/checks.hpp"

namespace test {
namespace {

namespace detail = usher::detail;

bool is_about_to_wrap(u32 counter) { return counter >= 0U - 8192; }
bool has_wrapped(u32 counter) { return counter < 1U << 31; }

template <class Owner>
const detail::object& object_of(const Owner& owner) {
  return detail::access::object_of(owner);
}

/// Creates and destroys objects on the arbiter's own thread. On a loaded machine, two trips for
/// each would take a long time.
void use_up_handles(const usher::arbiter& arbiter, u32 count) {
  detail::runtime& runtime = *detail::access::live_runtime_of(arbiter);
  const auto done = std::make_shared<std::promise<void>>();
  const std::future<void> ended = done->get_future();
  runtime.connection().local_thread()->submit([count, done](detail::arbiter_core& core) {
    for (u32 i = 0; i < count; ++i)
      core.objects.remove_if_unused(core.factory.open({}, {.kind = "atomic"}, false));
    done->set_value();
  });
  ended.wait();
}

TEST_CASE("a participant's ring positions and tickets wrap with nothing lost") {
  rig rig;
  const usher::participant& p = rig[0];
  const usher::mutex lock{rig.arbiter};
  const usher::buffer<ledger> books{rig.arbiter, 1};
  const usher::atomic_array<u32> sums{rig.arbiter, 1000};
  const usher::buffer<u32> counters{rig.arbiter, 2 + detail::queued_slots};
  const auto read = [&] {
    launch(p, 1, read_counters{object_of(lock).bind(p), counters.ref(p)});
    rig.arbiter.wait();
  };

  // The first caller sets the lock's tickets up.
  launch(p, 1, take_locks{lock.ref(p), {}, books.ref(p), 0});
  read();
  CHECK(std::ranges::all_of(counters, is_about_to_wrap));

  launch(p, 3000, take_locks{lock.ref(p), {}, books.ref(p), 1});
  launch(p, 20'000, add_one{sums.ref(p)});
  read();
  CHECK(has_wrapped(counters[0]));
  CHECK(has_wrapped(counters[1]));
  CHECK(std::any_of(counters.begin() + 2, counters.end(), has_wrapped));
  CHECK(books[0].sections == 3001);
  CHECK(books[0].violations == 0);
  CHECK(count_other_than(sums.to_vector(), 20) == 0);
}

TEST_CASE("the numbers of a barrier's arrivals wrap") {
  rig rig;
  const usher::barrier meeting{rig.arbiter, 2};
  std::vector<u32> numbers;
  for (int i = 0; i < 8; ++i) {
    // An arrival that finds no slot to wait in is told its number, and asks after it later.
    const detail::port to = object_of(meeting).host().to;
    const detail::reply first =
        call(to, detail::barrier_op::arrive, {}, usher::memory_order::acq_rel);
    const auto ask = [&] {
      return call(to, detail::barrier_op::await, {0, first.value}, usher::memory_order::acquire)
          .code;
    };
    CHECK(ask() == errc::busy);
    meeting.arrive_and_wait();
    CHECK(ask() == errc::ok);
    numbers.push_back(static_cast<u32>(first.value));
  }
  CHECK(is_about_to_wrap(numbers.front()));
  CHECK(has_wrapped(numbers.back()));
}

TEST_CASE("a queue's rounds and its producers' tokens wrap") {
  rig rig;
  usher::work_queue<u32> queue{rig.arbiter};
  struct ref_parts {
    detail::queue_port port;
    u32 token;  // of a producer
  };
  std::vector<u32> rounds;
  std::vector<u32> tokens;
  for (u32 round = 0; round < 5; ++round) {
    usher::producer<u32> feed = queue.open_producer();
    rounds.push_back(std::bit_cast<ref_parts>(queue.ref(rig[0])).port.round);
    tokens.push_back(std::bit_cast<ref_parts>(feed.ref(rig[0])).token);
    queue.push(round);
    queue.close();
    std::vector<u32> ran;
    const auto run = [&](u32 task, const usher::worker<u32>& /*worker*/) { ran.push_back(task); };
    CHECK(queue.drain_for(5ms, run) == errc::timed_out);
    feed.close();
    CHECK(queue.drain(run) == errc::finished);
    CHECK(ran == std::vector{round});
    queue.reset();
  }
  CHECK(is_about_to_wrap(rounds.front()));
  CHECK(has_wrapped(rounds.back()));
  CHECK(is_about_to_wrap(tokens.front()));
  CHECK(has_wrapped(tokens.back()));
}

TEST_CASE("handles wrap, and an old ref does not reach the object that has its place") {
  rig rig;
  const auto handle_of = [](const usher::mutex& lock) { return object_of(lock).host().to.handle; };
  const usher::buffer<ledger> books{rig.arbiter, 1};
  const usher::participant& p = rig[0];
  std::optional<usher::mutex> lock{rig.arbiter};
  const u32 old_handle = handle_of(*lock);
  const take_locks with_old_ref{lock->ref(p), {}, books.ref(p), 0};
  launch(p, 100, with_old_ref);
  rig.arbiter.wait();

  use_up_handles(rig.arbiter, detail::max_objects - 16);
  do {
    lock.emplace(rig.arbiter);
  } while (detail::directory_index(handle_of(*lock)) != detail::directory_index(old_handle));
  CHECK(handle_of(*lock) < old_handle);
  launch(p, 100, take_locks{lock->ref(p), {}, books.ref(p), 0});
  rig.arbiter.wait();
  CHECK(books[0].sections == 200);

  // Enough threads for the ways of locking that fail rather than return a status.
  launch(p, 100, with_old_ref);
  CHECK(error_from([&] { rig.arbiter.wait(); }).code() == errc::stale_ref);
  CHECK(books[0].sections == 200);
}

}  // namespace
}  // namespace test
