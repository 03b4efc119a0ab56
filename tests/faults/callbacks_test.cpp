// A user's function that throws half way and is caught by the user, or that owns usher's objects.
#include <atomic>
#include <numeric>

#include "backends/backend.hpp"
#include "faults/expect.hpp"
#include "support/os_threads.hpp"

namespace test {
namespace {

TEST_CASE("push_n adds just the tasks that were made before an exception") {
  // The last two overflow the worker's stack.
  const int throws_at = GENERATE(0, 3, 5, 12, 7'168, 7'300);
  const bool pushes_inside = GENERATE(false, true);
  CAPTURE(throws_at, pushes_inside);
  rig rig{{1}};
  const usher::work_queue<int> queue{rig.arbiter};
  queue.push(-1);
  queue.close();
  std::vector<int> made;
  std::vector<int> run;
  const auto task = [&](int number, usher::worker<int>& worker) {
    if (number != -1) return run.push_back(number);
    const auto make = [&](int index) {
      if (pushes_inside && index == 0) worker.push(made.emplace_back(1));
      if (index == throws_at) throw usher::error{errc::invalid_argument, "bad input"};
      return made.emplace_back(2 + index);
    };
    CHECK(error_from([&] { worker.push_n(throws_at + 5, make); }).detail() == "bad input");
  };
  CHECK(queue.drain(task) == errc::finished);
  std::ranges::sort(run);
  CHECK(run.size() == made.size());
  CHECK(std::ranges::equal(run, made));
}

TEST_CASE("a range whose visitor throws fails its other callers, until it is reset") {
  rig rig{{1}};
  const usher::work_range range{rig.arbiter, 10'000, "range"};
  const auto give_up = [](u64 index) {
    if (index == 100) throw usher::error{errc::invalid_argument, "bad input"};
  };
  CHECK(error_from([&] { range.for_each(give_up); }).detail() == "bad input");
  u64 visits = 0;
  const auto count = [&] { range.for_each([&](u64 /*index*/) { ++visits; }); };
  CHECK(summary(error_from(count)) == summary(errc::peer_failed, "range", "host"));
  range.reset();
  visits = 0;
  count();
  CHECK(visits == range.size());
}

TEST_CASE("a caller that is busy with a range's last index hears of another's exception") {
  rig rig{{1}};
  const usher::work_range range{rig.arbiter, 2, "range"};
  std::atomic<int> inside = 0;
  const auto give_up = [&](u64 /*index*/) {
    ++inside;
    await("the other caller", [&] { return inside == 2; });
    throw usher::error{errc::invalid_argument, "bad input"};
  };
  host_threads other{1, [&](unsigned /*thread*/) { range.for_each(give_up); }};
  await("the first index", [&] { return inside == 1; });
  const auto outlast = [&](u64 /*index*/) {
    ++inside;
    CHECK(error_from([&] { other.join(); }).detail() == "bad input");
    sleep_for(1ms);
  };
  CHECK(error_from([&] { range.for_each(outlast); }).code() == errc::peer_failed);
}

TEST_CASE("a launch on CPU threads may be the last owner of a local buffer or a tally") {
  usher::arbiter arbiter = usher::arbiter::create(
      "owners-" + std::to_string(usher::detail::os::thread_id()), rig_options());
  const usher::participant cpu = arbiter.attach_cpu(2);
  auto scratch = std::make_shared<usher::local_buffer<int>>(arbiter, 4);
  auto sum = std::make_shared<usher::tally<int>>(arbiter, 1, usher::reduction::sum, "sum");
  std::shared_ptr<char> array = usher::detail::access::backend_of(cpu)->allocate(4);
  const std::weak_ptr memory = array;
  static_cast<void>(scratch->ref(cpu));
  std::atomic<bool> is_sole_owner = false;
  cpu.launch(5, [&, array, scratch, sum, share = sum->ref(cpu)](std::size_t) {
    while (!is_sole_owner) sleep_for(1ms);
    share.accumulate(0, 1);
  });
  array.reset();
  scratch.reset();
  sum.reset();
  is_sole_owner = true;
  await_idle({cpu});
  CHECK(memory.expired());
  arbiter.wait();
  CHECK(usher::tally<int>{arbiter, 1, usher::reduction::sum, "sum"}.to_vector() == std::vector{5});
}

TEST_CASE("an exchange shares a type that cannot be assigned, and a round can be made again") {
  struct sample {
    const u64 id;
  };
  rig rig{{1}};
  const usher::exchange<sample> rows{rig.arbiter, 1, 4};
  const auto give_up = [](u64 index) {
    if (index == 2) throw usher::error{errc::invalid_argument, "bad input"};
    return sample{99};
  };
  CHECK(error_from([&] { (void)rows.share(0, give_up); }).detail() == "bad input");
  const auto view = rows.share(0, [](u64 index) { return sample{index}; });
  for (u64 index = 0; index < 4; ++index) CHECK(view.at(0, index).id == index);
}

}  // namespace
}  // namespace test
