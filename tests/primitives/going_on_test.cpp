// Detaching participants, and going on after one has failed.
#include <atomic>
#include <future>

#include "primitives/step_kernels.hpp"
#include "support/checks.hpp"
#include "support/stage.hpp"

namespace test {
namespace {

names names_of(const std::vector<usher::participant>& all) {
  names listed(all.size());
  std::ranges::transform(all, listed.begin(), &usher::participant::name);
  return listed;
}

TEST_CASE("one of four participants fails in mid-run, and three finish exactly") {
  rig rig{{2, 2, 2, 2}};
  const usher::participant victim = rig[GENERATE(0U, 3U)];
  const usher::work_range range{rig.arbiter, rig.sized(3000, 300'000)};
  const usher::tally<u64> sum{rig.arbiter, 1};
  std::vector<usher::participant> all = rig.participants;
  u64 saved_progress = 0;
  u64 saved_sum = 0;
  u64 failures = 0;
  for (u64 slice = 0; saved_progress != range.size(); ++slice) {
    const usher::barrier meeting{rig.arbiter, all.size()};
    std::vector<sum_slice> jobs;
    jobs.reserve(all.size());
    for (const usher::participant& p : all)
      jobs.push_back(
          {range.ref(p), meeting.ref(p), sum.ref(p), slice == 2 && p.name() == victim.name()});
    try {
      for (std::size_t i = 0; i < all.size(); ++i) launch_team(all[i], jobs[i]);
      rig.arbiter.wait();
      saved_sum += sum.to_vector()[0];
      saved_progress = range.progress();
    } catch (const usher::error& cause) {
      CHECK(cause.participant() == victim.name());
      REQUIRE(++failures == 1);
      all = rig.arbiter.recover();
      range.resume_from(saved_progress);
    }
    sum.clear();
  }
  u64 expected = 0;
  for (u64 index = 0; index < range.size(); ++index) expected += mix(index);
  CHECK(saved_sum == expected);
  CHECK(failures == 1);
  CHECK(all.size() == 3);
}

TEST_CASE("participants that waited for a failed one launch again, on old objects and new") {
  rig rig{{1, 1, 1, 1}};
  stage stage{rig.arbiter};
  const usher::local_buffer<int> own{rig.arbiter, 1};
  own.fill(rig[1], 42);
  const performance holder = stage.play(rig[0], {act::lock, act::await_cue, act::fail});
  REQUIRE(holder.outcome(0) == errc::ok);
  stage.play(rig[1], {act::add, act::lock});
  stage.play(rig[2], {act::arrive});
  stage.play(rig[3], {act::wait_for_change, act::wait_patiently, act::add_for_ever});
  rig.await_waiters("lock", 1);
  stage.cue();
  CHECK(error_from([&] { rig.arbiter.wait(); }).participant() == rig[0].name());

  const std::vector<usher::participant> left = rig.arbiter.recover();
  REQUIRE(names_of(left) == names{rig[1].name(), rig[2].name(), rig[3].name()});
  rig.arbiter.wait();
  CHECK(own.to_vector(rig[1]) == std::vector{42});
  stage.lock.recover();
  const u64 before = stage.value.load();
  for (const usher::participant& p : left) stage.play(p, {act::lock, act::add, act::unlock});
  rig.arbiter.wait();
  CHECK(stage.value.load() == before + 3);

  const usher::work_queue<creature> queue{rig.arbiter};
  const usher::barrier meeting{rig.arbiter, 3};
  const usher::atomic_array<u64> runs{rig.arbiter, 3};
  queue.push({0, 2, 8});
  queue.close();
  for (const usher::participant& p : left)
    launch_team(
        p, step_queue{queue.ref(p), meeting.ref(p), runs.ref(p), 3, no_hurry, left[0].index()});
  rig.arbiter.wait();
  CHECK(count_other_than(runs.to_vector(), 511) == 0);

  // Its refs count as before, so a second failure is noticed too.
  stage.range.reset();
  static_cast<void>(stage.range.for_each(0s, [](u64) {}));
  stage.play(rig[1], {act::fail});
  CHECK(error_from([&] { rig.arbiter.wait(); }).participant() == rig[1].name());
  CHECK(error_from([&] { static_cast<void>(stage.range.progress()); }).code() == errc::peer_failed);
  CHECK(rig.arbiter.recover().size() == 2);
}

TEST_CASE("a detached participant leaves its share of a tally, and refuses all use") {
  rig rig;
  const usher::participant& leaving = rig[GENERATE(0U, 2U)];
  const usher::work_range range{rig.arbiter, 1};
  const usher::barrier alone{rig.arbiter, 1};
  const usher::tally<u64> sum{rig.arbiter, 1};
  const usher::local_buffer<int> own{rig.arbiter, 1};
  for (const usher::participant& p : rig.participants) own.fill(p, 5);
  const auto job_for = [&](const usher::participant& p) {
    return sum_slice{range.ref(p), alone.ref(p), sum.ref(p), false};
  };
  const sum_slice job = job_for(leaving);
  launch_team(leaving, job);
  rig.arbiter.detach(leaving);
  rig.arbiter.detach(leaving);

  range.reset();
  launch_team(rig[1], job_for(rig[1]));
  CHECK(sum.to_vector()[0] == 2 * mix(0));
  CHECK(own.gather() == std::vector{5, 5});
  for (const std::function<void()>& use : std::vector<std::function<void()>>{
           [&] { launch_team(leaving, job); }, [&] { static_cast<void>(range.ref(leaving)); },
           [&] { own.fill(leaving, 1); }, [&] { static_cast<void>(leaving.stream()); }}) {
    const usher::error refusal = error_from(use);
    CHECK(refusal.code() == errc::invalid_argument);
    CHECK(contains(refusal.what(), "detached"));
  }
  CHECK(error_from([&] { launch_team(rig[1], job); }).code() == errc::wrong_participant);
  leaving.wait();
  CHECK(rig.arbiter.recover().size() == 2);
}

TEST_CASE("a tally is exact, and a ref is given or refused, while another thread detaches") {
  usher::arbiter arbiter{rig_options()};
  const usher::tally<u64> sum{arbiter, 1};
  for (u64 turn = 1; turn <= 100; ++turn) {
    const usher::participant cpu = arbiter.attach_cpu();
    const usher::work_range range{arbiter, 1};
    cpu.launch(1, [share = sum.ref(cpu)](std::size_t) {
      sleep_for(1ms);
      share.accumulate(0, 1);
    });
    std::future<void> detached = std::async(std::launch::async, [&] { arbiter.detach(cpu); });
    CHECK(sum.to_vector()[0] == turn);
    try {
      static_cast<void>(range.ref(cpu));
    } catch (const usher::error& refusal) {
      CHECK(refusal.code() == errc::invalid_argument);
    }
    detached.get();
  }
}

TEST_CASE("detaching frees an index, so participants can come and go for ever") {
  usher::arbiter arbiter{rig_options()};
  const usher::atomic<u64> count{arbiter};
  const usher::local_buffer<int> own{arbiter, 1};
  for (int turn = 0; turn < 150; ++turn) {
    const usher::participant cpu = arbiter.attach_cpu();
    cpu.launch(1, [sum = count.ref(cpu), mine = own.ref(cpu)](std::size_t) {
      sum.fetch_add(static_cast<u64>(++mine[0]));
    });
    arbiter.detach(cpu);
  }
  CHECK(count.load() == 150);
}

TEST_CASE("detach reports a failure that nobody has heard of, and refuses a stranger") {
  rig rig;
  stage stage{rig.arbiter};
  stage.play(rig[0], {act::fail});
  CHECK(error_from([&] { rig.arbiter.detach(rig[0]); }).code() == errc::out_of_range);
  rig.arbiter.detach(rig[0]);
  usher::arbiter other{rig_options()};
  CHECK(error_from([&] { other.detach(rig[1]); }).code() == errc::wrong_participant);
  rig[2].launch(1, [&](std::size_t) { rig.arbiter.detach(rig[2]); });
  CHECK(error_from([&] { rig.arbiter.wait(); }).code() == errc::unsupported);
}

TEST_CASE("recover refuses while work will not stop, and after an abort") {
  usher::arbiter arbiter{rig_options()};
  const usher::participant cpu = arbiter.attach_cpu();
  std::atomic<bool> may_end = false;
  std::atomic<bool> has_started = false;
  cpu.launch(1, [&](std::size_t) {
    has_started = true;
    while (!may_end) sleep_for(1ms);
  });
  await("the task", [&] { return has_started.load(); });
  CHECK(summary(error_from([&] { arbiter.recover(); })) == summary(errc::not_finished, "", "cpu0"));
  may_end = true;
  await_idle({cpu});
  CHECK(arbiter.recover().size() == 1);
  arbiter.abort();
  CHECK(error_from([&] { arbiter.recover(); }).code() == errc::aborted);
}

}  // namespace
}  // namespace test
