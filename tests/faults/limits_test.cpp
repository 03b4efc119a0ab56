// Sizes that are zero, overflow or pass a stated limit, and pools that are full.
#include <optional>

#include "faults/expect.hpp"

namespace test {
namespace {

template <class Owner, class... Arguments>
std::string refusal_of(Arguments&&... arguments) {
  return summary(error_from([&] { const Owner made{std::forward<Arguments>(arguments)...}; }));
}

TEST_CASE("a size outside its limits is refused by name") {
  rig rig;
  usher::arbiter& arbiter = rig.arbiter;
  const std::string invalid = summary(errc::invalid_argument, "x", "");
  using queue = usher::work_queue<u32>;
  using options = usher::work_queue_options;
  for (const u64 size : {u64{0}, (u64{1} << 63) + 1, ~u64{0}}) {
    CAPTURE(size);
    CHECK(refusal_of<usher::atomic_array<float>>(arbiter, size, 0.0F, "x") == invalid);
    CHECK(refusal_of<usher::mutex_array>(arbiter, size, "x") == invalid);
    CHECK(refusal_of<usher::barrier>(arbiter, size, "x") == invalid);
    CHECK(refusal_of<usher::buffer<u64>>(arbiter, size, "x") == invalid);
    CHECK(refusal_of<usher::work_range>(arbiter, size, "x") == invalid);
    CHECK(refusal_of<queue>(arbiter, "x", options{.capacity = size}) == invalid);
    CHECK(refusal_of<queue>(arbiter, "x", options{.pinned_bytes = size}) == invalid);
  }
  CHECK(refusal_of<usher::atomic_array<u32>>(arbiter, (u64{1} << 31) + 1, 0U, "x") == invalid);
  CHECK(refusal_of<usher::mutex_array>(arbiter, (1U << 20) + 1, "x") == invalid);
  CHECK(refusal_of<usher::barrier>(arbiter, (1U << 20) + 1, "x") == invalid);
  CHECK(refusal_of<usher::counting_semaphore>(arbiter, u64{1} << 32, "x") == invalid);
  CHECK(refusal_of<queue>(arbiter, "x", options{.pinned_bytes = (32U << 10) - 1}) == invalid);
  const std::string long_name(64, 'n');
  CHECK(refusal_of<usher::mutex>(arbiter, long_name) ==
        summary(errc::invalid_argument, long_name, ""));

  CHECK(error_from([&] { arbiter.attach_cpu(0); }).code() == errc::invalid_argument);
  CHECK(error_from([&] { arbiter.attach_cpu(1025); }).code() == errc::invalid_argument);
  CHECK(error_from([&] { arbiter.split_gpu(0, 0); }).code() == errc::invalid_argument);
  for (const unsigned threads : {0U, 1025U}) {
    CHECK(summary(error_from([&] { launch_team(rig[0], actor{}, {threads, 1}); })) ==
          summary(errc::invalid_argument, "", rig[0].name()));
  }
  CHECK(arbiter.snapshot().objects.empty());
}

TEST_CASE("options outside their limits are refused") {
  using options = usher::arbiter_options;
  for (const options& wrong : {options{.pinned_bytes = ~std::size_t{0}}, options{.local_bytes = 0},
                               options{.spin_time = -1us}, options{.heartbeat_limit = 0ms},
                               options{.stall_limit = -1ms}}) {
    CHECK(refusal_of<usher::arbiter>(wrong) == summary(errc::invalid_argument, "", ""));
  }
}

TEST_CASE("a name belongs to one live object") {
  rig rig;
  const usher::atomic<u64> first{rig.arbiter, 5, "x"};
  CHECK(refusal_of<usher::atomic<u64>>(rig.arbiter, u64{9}, "x") ==
        summary(errc::name_in_use, "x", ""));
  CHECK(first.load() == 5);
  const std::string mismatch = summary(errc::mismatch, "x", "");
  CHECK(refusal_of<usher::atomic<double>>(rig.arbiter, 0.0, "x") == mismatch);
  CHECK(refusal_of<usher::mutex>(rig.arbiter, "x") == mismatch);
}

TEST_CASE("a full pool of pinned or local memory says which option to raise, and recovers") {
  usher::arbiter_options options = rig_options();
  options.local_bytes = 1U << 20;
  rig rig{{4, 2, 2}, options};
  const u64 most = options.pinned_bytes * 3 / 4;
  std::optional<usher::buffer<u8>> first{std::in_place, rig.arbiter, most};
  std::ranges::fill(*first, u8{1});
  usher::error thrown = error_from([&] { const usher::buffer<u8> more{rig.arbiter, most, "x"}; });
  CHECK(summary(thrown) == summary(errc::out_of_memory, "x", ""));
  CHECK(contains(thrown.what(), "pinned_bytes"));
  first.reset();
  CHECK(count_other_than(usher::buffer<u8>{rig.arbiter, most}, 0) == 0);

  thrown = error_from([&] { const usher::mutex_array locks{rig.arbiter, 1U << 20, "x"}; });
  CHECK(summary(thrown) == summary(errc::out_of_memory, "x", "host"));
  CHECK(contains(thrown.what(), "local_bytes"));
  CHECK(rig.arbiter.snapshot().objects.empty());
}

TEST_CASE("tasks that outgrow a queue's capacity fail the run, and are not dropped in silence") {
  usher::arbiter_options options = rig_options();
  options.local_bytes = 1U << 20;
  rig rig{{4, 2, 2}, options};
  stage stage{rig.arbiter, {.capacity = 100}};
  const std::vector<chore> too_many(101, chore::flood);
  const usher::error thrown = error_from([&] { stage.queue.push(too_many); });
  CHECK(summary(thrown) == summary(errc::full, "queue", "host"));
  CHECK(contains(thrown.what(), "100 of 101"));
  CHECK(stage.play(rig[1], {act::try_push}).outcome(0) == errc::full);

  stage.play(rig[0], {act::drain}, cast::whole_team);
  CHECK(summary(error_of_wait(rig)) == summary(errc::full, "queue", rig[0].name()));
  CHECK(error_from([&] { static_cast<void>(stage.queue.wait()); }).code() == errc::peer_failed);
}

}  // namespace
}  // namespace test
