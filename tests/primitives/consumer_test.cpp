// Loops of the user's own around `try_pop`, and pushes from outside a task.
#include "primitives/tree_run.hpp"

namespace test {
namespace {

/// The first outcome that is not `retry`.
errc pop(usher::consumer<node>& seat, node& task) {
  for (;;) {
    const errc outcome = seat.try_pop(task).code();
    if (outcome != errc::retry) return outcome;
  }
}

TEST_CASE("consumers and workers share a tree, and each task runs once") {
  rig rig;
  for (const u32 homes : {0U, 3U}) {
    const tree_run run{rig, {.size = homes == 0 ? 30'000U : 5000U, .homes = homes}};
    run.plant();
    launch_team(rig[0], consume_tree{run.refs(rig[0]), false});
    launch_team(rig[1], drain_by_thread{run.refs(rig[1])});
    launch_team(rig[2], consume_tree{run.refs(rig[2]), false});
    consume(run, false);
    rig.arbiter.wait();
    CAPTURE(homes);
    CHECK(run.nodes_not_visited() == 0);
    CHECK(run.left_with(errc::finished) == run.threads() + 1);
    CHECK(run.total(&usher::participant_stats::tasks) == run.shape.size);
  }
}

TEST_CASE("after K pushes, none of K pops at once reports empty or finished") {
  rig rig;
  constexpr u64 rounds = 10;
  u32 threads = 1;
  for (const usher::participant& p : rig.participants) threads += static_cast<u32>(team_size(p));
  tree_run run{rig, {.size = threads, .fanout = 0}};
  for (u64 round = 0; round < rounds; ++round) {
    run.queue.push(tree_run::nodes(0, threads));
    if (round % 2 == 0) run.queue.close();
    run.launch_everywhere<consume_tree>(true);
    consume(run, true);
    rig.arbiter.wait();
    REQUIRE(count_other_than(run.endings.to_vector(), 0) == 0);
    run.queue.close();
    CHECK(run.queue.wait() == errc::finished);
    run.queue.reset();
  }
  CHECK(run.nodes_not_visited(rounds) == 0);
}

TEST_CASE("nobody sees empty or finished while a running task can still push") {
  rig rig;
  const tree_run run{rig, {.size = 2000}};
  run.plant();
  {
    usher::consumer<node> seat = run.queue.join();
    node root{};
    REQUIRE(pop(seat, root) == errc::ok);
    launch_team(rig[0], consume_tree{run.refs(rig[0]), false});
    launch_team(rig[1], drain_by_thread{run.refs(rig[1])});
    rig.await_waiters("queue", 2);
    sleep_for(50ms);
    CHECK(count_other_than(run.endings.to_vector(), 0) == 0);
    run.visits[0].add(one_visit);
    push_children(seat, run.shape, root.id);
    seat.done();
  }
  rig.arbiter.wait();
  CHECK(run.nodes_not_visited() == 0);
  CHECK(run.left_with(errc::empty) == 0);
}

TEST_CASE("try_pop and try_push tell retry, empty, full, closed, finished and cancelled apart") {
  rig rig;
  tree_run run{rig, {.size = 2, .fanout = 0}, {.capacity = 2}};
  launch_team(rig[0], consume_tree{run.refs(rig[0]), false});
  rig.arbiter.wait();
  CHECK(run.left_with(errc::empty) == team_size(rig[0]));
  {
    usher::consumer<node> seat = run.queue.join();
    node task{};
    CHECK(pop(seat, task) == errc::empty);
    CHECK(seat.try_push({0}).code() == errc::not_held);
    CHECK(run.queue.try_push({0}).code() == errc::ok);
    CHECK(run.queue.try_push({1}).code() == errc::ok);
    CHECK(run.queue.try_push({2}).code() == errc::full);
    run.queue.close();
    CHECK(run.queue.try_push({2}).code() == errc::closed);
    CHECK(pop(seat, task) == errc::ok);
    CHECK(pop(seat, task) == errc::ok);
    CHECK(seat.try_pop(task).code() == errc::retry);

    // Its own memory takes a great many, and then the pool refuses.
    u64 held = 2;
    errc pushed = errc::ok;
    u64 accepted = 0;
    while ((pushed = seat.try_push({0}).code()) == errc::ok && accepted < 1'000'000) ++accepted;
    CHECK(pushed == errc::full);
    for (; held != 0; --held) seat.done();
    for (; pop(seat, task) == errc::ok; --accepted) seat.done();
    CHECK(accepted == 0);
    CHECK(pop(seat, task) == errc::finished);
  }
  run.queue.reset();
  run.queue.push({0});
  run.queue.cancel();
  launch_team(rig[0], consume_tree{run.refs(rig[0]), false});
  rig.arbiter.wait();
  CHECK(run.left_with(errc::cancelled) == team_size(rig[0]));
}

TEST_CASE("an open producer keeps the round going, and pushes anywhere or to one place") {
  rig rig;
  for (const u32 homes : {0U, 3U}) {
    const auto each = static_cast<u32>(rig.sized(2000, 20'001));
    const tree_run run{rig, {.size = 2 * each, .fanout = 0, .homes = homes}};
    usher::producer<node> feed = run.queue.open_producer();
    run.queue.close();
    launch_team(rig[1], drain_by_thread{run.refs(rig[1])});
    launch(rig[0], each, produce_nodes{feed.ref(rig[0]), 0, homes});
    launch(rig[2], each, produce_nodes{feed.ref(rig[2]), each, homes});
    for (const std::size_t producer : {0U, 2U}) {
      rig[producer].wait();
      launch_team(rig[producer], drain_by_thread{run.refs(rig[producer])});
    }
    await("the tasks", [&] { return run.nodes_not_visited() == 0; });
    CHECK(run.left_with(errc::finished) == 0);
    feed.close();
    rig.arbiter.wait();
    CHECK(run.left_with(errc::finished) == run.threads());
    CHECK(run.nodes_not_visited() == 0);
  }
}

}  // namespace
}  // namespace test
