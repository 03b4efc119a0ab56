// Finding an arbiter by name, sharing it, and leaving it.
#include <list>
#include <optional>

#include "processes/child.hpp"
#include "processes/scenarios.hpp"
#include "runtime/runtime.hpp"
#include "support/catch.hpp"

namespace usher::test {
namespace {

detail::region& region_of(const arbiter& host) {
  return detail::access::live_runtime_of(host)->shared();
}

void take_part(arbiter host, unsigned rank, unsigned count) {
  use_every_primitive(member{host, rank, count, true});
}

}  // namespace

TEST_CASE("every primitive works across processes, in any start order", "[no_tsan]") {
  const unsigned creator = GENERATE(0U, 2U);
  const unique_name name;
  const shared_count started;
  std::list<child> group;
  for (unsigned rank = 0; rank < 3; ++rank) {
    group.emplace_back([&] {
      started.await(rank);
      if (rank == creator) std::this_thread::sleep_for(30ms);
      if (rank != creator) started.raise();
      arbiter host = rank == creator ? create(name) : join(name);
      if (rank == creator) started.raise();
      take_part(std::move(host), rank, 3);
    });
  }
  for (child& process : group) CHECK(process.wait() == 0);
  CHECK(!name.has_file());
}

TEST_CASE("the region may have another address for a participant than for the arbiter",
          "[no_tsan]") {
  const unique_name name;
  child both{[&] {
    arbiter first = create(name);
    arbiter second = join(name);
    expect(&region_of(first) != &region_of(second));
    const std::jthread other{[&] { take_part(std::move(second), 1, 2); }};
    take_part(std::move(first), 0, 2);
  }};
  CHECK(both.wait() == 0);
}

TEST_CASE("a process has a name open once, and a shared object outlives its owner", "[joining]") {
  const unique_name name;
  arbiter host = create(name);
  const participant cpu = host.attach_cpu();
  atomic_ref<int> early;
  {
    const atomic<int> count{host, 5, "count"};
    CHECK(error_of([&] { return atomic<int>{host, 0, "count"}; }).code() == errc::name_in_use);
    early = count.ref(cpu);
  }
  cpu.launch(1, [early](std::size_t /*index*/) { early.fetch_add(1); });
  host.wait();
  const atomic<int> again{host, 0, "count"};
  cpu.launch(
      1, [early, late = again.ref(cpu)](std::size_t /*index*/) { late.fetch_add(early.load()); });
  host.wait();
  CHECK(again.load() == 12);
}

TEST_CASE("joining gives up at its time limit", "[joining]") {
  const unique_name name;
  const auto start = clock::now();
  expect_error(
      errc::timed_out, [&] { return arbiter::join(name.text, {.join_limit = 100ms}); }, name.text);
  CHECK(clock::now() - start >= 100ms);
  CHECK(!name.has_file());
}

TEST_CASE("a name that could leave /dev/shm, or is too long, is refused", "[joining]") {
  for (const std::string& name : {std::string{}, std::string{"../x"}, std::string(65, 'x')}) {
    CHECK(error_of([&] { return arbiter::create(name); }).code() == errc::invalid_argument);
    CHECK(error_of([&] { return arbiter::join(name); }).code() == errc::invalid_argument);
  }
}

TEST_CASE("of processes that create one name at once, one wins", "[joining]") {
  const bool follows_a_crash = GENERATE(false, true);
  const unique_name name;
  if (follows_a_crash) {
    child crashed{[&] {
      const arbiter host = create(name);
      std::_Exit(0);
    }};
    REQUIRE(crashed.wait() == 0);
#if !defined(_WIN32)
    REQUIRE(name.has_file());  // on Windows a crash leaves nothing
#endif
  }
  const shared_count ready;
  const shared_count tried;
  const shared_count won;
  std::list<child> rivals;
  for (int i = 0; i < 4; ++i) {
    rivals.emplace_back([&] {
      ready.raise();
      ready.await(4);
      std::optional<arbiter> host;
      const error outcome = error_of([&] { host = create(name); });
      expect(host || outcome.code() == errc::name_in_use, outcome.what());
      tried.raise();
      tried.await(4);
      if (!host) return;
      expect(name.has_file(), "a loser removed the winner's name");
      won.raise();
    });
  }
  for (child& rival : rivals) CHECK(rival.wait() == 0);
  CHECK(won.value() == 1);
  CHECK(!name.has_file());
}

TEST_CASE("another protocol version is refused", "[joining]") {
  const unique_name name;
  const shared_count changed;
  child guest{[&] {
    changed.await();
    expect_error(errc::mismatch, [&] { return join(name); }, "protocol version 999");
  }};
  const arbiter host = create(name);
  region_of(host).host.version = 999;
  changed.raise();
  CHECK(guest.wait() == 0);
}

TEST_CASE("the creator serves its guests until they leave", "[joining]") {
  const unique_name name;
  const shared_count stage;
  child guest{[&] {
    arbiter host = join(name);
    stage.raise();
    stage.await(2);
    std::this_thread::sleep_for(50ms);
    expect(atomic<int>{host, 0, "kept"}.load() == 5);
    stage.raise();
  }};
  {
    arbiter host = create(name);
    atomic<int>{host, 0, "kept"}.store(5);
    stage.await();
    stage.raise();
  }
  CHECK(stage.value() == 3);
  CHECK(guest.wait() == 0);
  CHECK(!name.has_file());
}

TEST_CASE("process indices and participants' slots are used again", "[joining]") {
  constexpr int visits = 70;
  const unique_name name;
  child guest{[&] {
    for (int visit = 0; visit < visits; ++visit) {
      arbiter host = join(name);
      const participant cpu = host.attach_cpu();
      const atomic<int> count{host, 0, "count"};
      cpu.launch(3, [ref = count.ref(cpu)](std::size_t) { ref.fetch_add(1); });
      host.wait();
    }
  }};
  arbiter host = create(name);
  CHECK(guest.wait() == 0);
  CHECK(atomic<int>{host, 0, "count"}.load() == 3 * visits);
}

TEST_CASE("an owner that outlives its arbiter cannot reach the next guest's slots", "[no_tsan]") {
  const unique_name name;
  child guest{[&] {
    std::optional<arbiter> first = join(name);
    const atomic<int> stale{*first, 0, "count"};
    const detail::region& all = region_of(*first);
    first.reset();
    await([&] { return all.process_state_of(1) == detail::process_state::free; });
    arbiter second = join(name);
    const atomic<int> fresh{second, 0, "count"};
    for (int i = 0; i < 8; ++i) {
      expect_error(errc::aborted, [&] { stale.fetch_add(100); });
      expect(fresh.fetch_add(1) == i);
    }
  }};
  const arbiter host = create(name);
  CHECK(guest.wait() == 0);
}

}  // namespace usher::test
