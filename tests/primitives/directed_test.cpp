// `push_to` and `push_local` under pressure: full pipes, late receivers, and kernels in turn.
#include "primitives/mail_kernels.hpp"
#include "support/checks.hpp"

namespace test {
namespace {

/// The least with which a queue has pipes.
constexpr std::size_t least_piped_bytes = 256U << 10;

class brood {
 public:
  brood(usher::arbiter& arbiter, const std::vector<usher::participant>& all, u32 height, u32 fanout,
        const usher::work_queue_options& options)
      : queue{arbiter, {}, options},
        owners{static_cast<u32>(all.size())},
        all_{all},
        counts_{arbiter, mail_counts},
        root_{0, height},
        fanout_{fanout} {
    plant();
  }

  void plant() const {
    for (const usher::participant& p : all_) counts_.fill(p, 0);
    queue.push_to(0, root_);
    queue.close();
  }

  void launch(const usher::participant& p, usher::duration budget = 600s) const {
    launch_team(
        p, breed{queue.ref(p), counts_.ref(p), p.index(), owners, fanout_, stays_local, budget});
  }

  void launch_all() const {
    for (const usher::participant& p : all_) launch(p);
  }

  void await_tasks(u64 least) const {
    await("the early participants' share", [&] {
      u64 tasks = 0;
      for (const usher::participant_stats& row : queue.stats().participants) tasks += row.tasks;
      return tasks > least;
    });
  }

  void check() const {
    std::vector<u64> expected(all_.size() * mail_counts);
    for (std::vector<seed> left{root_}; !left.empty();) {
      const seed s = left.back();
      left.pop_back();
      const u64 owner = stays_local ? 0 : s.name % owners;
      ++expected[owner * mail_counts + handled];
      expected[owner * mail_counts + checksum] += s.name;
      for (u32 i = 0; i < fanout_ && s.height != 0; ++i) left.push_back(s.child(i));
    }
    CHECK(counts_.gather() == expected);
  }

  usher::work_queue<seed> queue;
  u32 owners;  // the first participants, which get all the tasks
  bool stays_local = false;

 private:
  std::vector<usher::participant> all_;
  usher::local_buffer<u64> counts_;
  seed root_;
  u32 fanout_;
};

TEST_CASE("tasks that each send many more fill every pipe, and all run") {
  rig rig;
#if defined(__SANITIZE_THREAD__)
  constexpr u32 narrow_depth = 8;
  constexpr u32 wide = 300;
#else
  constexpr u32 narrow_depth = 10;
  constexpr u32 wide = 1000;
#endif
  const u32 fanout = GENERATE(4U, u32{wide});
  const brood run{rig.arbiter,
                  rig.participants,
                  fanout == 4 ? narrow_depth : 2U,
                  fanout,
                  {.pinned_bytes = least_piped_bytes}};
  run.launch_all();
  rig.arbiter.wait();
  run.check();
}

TEST_CASE("outboxes that are all for one receiver arrive whole, whether or not it keeps up") {
  rig rig;
  const bool is_late = GENERATE(false, true);
  brood run{rig.arbiter, rig.participants, 2, 500, {.pinned_bytes = least_piped_bytes}};
  run.owners = 2;
  run.launch(rig[0]);
  // Alone it can run a quarter of the 250,000 tasks, and sends as many meanwhile.
  if (is_late) run.await_tasks(55'000);
  run.launch(rig[1]);
  rig.arbiter.wait();
  run.check();
}

TEST_CASE("a single task is passed round, in round after round") {
  rig rig;
  brood run{rig.arbiter, rig.participants, 500, 1, {}};
  for (int round = 0; round < 4; ++round) {
    run.launch_all();
    rig.arbiter.wait();
    run.check();
    run.queue.reset();
    run.plant();
  }
}

TEST_CASE("senders go on while a receiver has not started") {
  rig rig;
  const brood run{rig.arbiter, rig.participants, 2, 700, {.pinned_bytes = least_piped_bytes}};
  for (const std::size_t i : {0U, 2U}) run.launch(rig[i]);
  // They can run four ninths of the tasks, and send many times a pipe's worth meanwhile.
  run.await_tasks(190'000);
  run.launch(rig[1]);
  rig.arbiter.wait();
  run.check();
}

TEST_CASE("directed tasks all run when only one kernel runs at a time") {
  rig rig;
  const brood run{rig.arbiter, rig.participants, 3, 60, {.pinned_bytes = least_piped_bytes}};
  const auto never_called = [](const seed& /*task*/, auto& /*worker*/) { FAIL(); };
  while (run.queue.drain_for(1ms, never_called) == errc::timed_out) {
    for (const usher::participant& p : rig.participants) {
      run.launch(p, 5ms);
      p.wait();
    }
  }
  run.check();
}

TEST_CASE("directed tasks are refused only when there really are too many") {
  rig rig;
  const brood roomy{rig.arbiter,
                    rig.participants,
                    1,
                    300'000,
                    {.capacity = 300'000, .pinned_bytes = least_piped_bytes}};
  roomy.launch_all();
  rig.arbiter.wait();
  roomy.check();

  const brood tight{rig.arbiter,
                    rig.participants,
                    1,
                    300'000,
                    {.capacity = 1000, .pinned_bytes = least_piped_bytes}};
  tight.launch(rig[0]);
  CHECK(error_from([&] { rig[0].wait(); }).code() == errc::full);
}

TEST_CASE("64 participants send each other tasks on default options") {
  usher::arbiter arbiter{{.heartbeat_limit = 60s}};
  std::vector<usher::participant> all;
  all.reserve(64);
  while (all.size() < 64) all.push_back(arbiter.attach_cpu());
  const brood run{arbiter, all, 3, 30, {}};
  run.launch_all();
  arbiter.wait();
  run.check();
}

TEST_CASE("local tasks are never stolen") {
  rig rig;
  brood run{rig.arbiter, rig.participants, 9, 4, {}};
  run.stays_local = true;
  run.launch_all();
  rig.arbiter.wait();
  run.check();
}

TEST_CASE("a local task that keeps pushing itself lets the others run") {
  rig rig{{1}};
  const usher::work_queue<seed> queue{rig.arbiter};
  const usher::local_buffer<u64> counts{rig.arbiter, mail_counts};
  queue.push({0, 2});
  queue.close();
  launch_team(rig[0], wait_for_sibling{queue.ref(rig[0]), counts.ref(rig[0])});
  CHECK(counts.to_vector(rig[0])[handled] == 1);
}

}  // namespace
}  // namespace test
