#include "support/rig.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <stdexcept>
#include <utility>

#include "runtime/runtime.hpp"

namespace test {
namespace {

bool wants_gpu() {
  const std::string where = usher::detail::os::environment("USHER_TEST_ON");
  if (where.empty() || where == "cpu") return false;
  if (where != "gpu") throw std::invalid_argument{"USHER_TEST_ON must be cpu or gpu"};
  if (usher::gpu_count() != 0) return true;
  std::fputs("skipped: there is no GPU\n", stderr);
  std::_Exit(77);
}

/// CPU participants may share few cores with other programs, or run under a sanitizer.
std::chrono::seconds patience() { return wants_gpu() ? 15s : 120s; }

void set_paused(const usher::arbiter& arbiter, bool paused) {
  usher::detail::access::live_runtime_of(arbiter)->connection().local_thread()->set_paused(paused);
}

/// Gives each card a run of the partitions. There may be more cards than partitions, so each rig
/// starts at the card after the last one's.
std::vector<usher::participant> partition_cards(usher::arbiter& arbiter,
                                                const std::vector<unsigned>& multiprocessors) {
  static std::atomic<std::size_t> cards_used = 0;
  const auto cards = static_cast<std::size_t>(usher::gpu_count());
  const std::size_t runs = std::min(cards, multiprocessors.size());
  const auto start_of = [&](std::size_t run) {
    return multiprocessors.begin() +
           static_cast<std::ptrdiff_t>(run * multiprocessors.size() / runs);
  };
  std::vector<usher::participant> all;
  for (std::size_t run = 0; run < runs; ++run) {
    const std::vector<usher::participant> parts = arbiter.partition_gpu(
        static_cast<int>(cards_used++ % cards), std::vector(start_of(run), start_of(run + 1)));
    all.insert(all.end(), parts.begin(), parts.end());
  }
  return all;
}

}  // namespace

usher::arbiter_options rig_options() {
  return {.pinned_bytes = 16U << 20, .local_bytes = 24U << 20, .heartbeat_limit = 60s};
}

struct host_threads::running {
  std::vector<std::future<void>> results;
};

host_threads::host_threads(unsigned count, const std::function<void(unsigned)>& body)
    : running_{std::make_unique<running>()} {
  for (unsigned i = 0; i < count; ++i) {
    running_->results.push_back(std::async(std::launch::async, body, i));
  }
}

host_threads::~host_threads() = default;

void host_threads::join() {
  for (std::future<void>& result : running_->results) result.get();
}

class rig::watchdog {
 public:
  explicit watchdog(usher::arbiter& arbiter)
      : thread_{1, [this, &arbiter](unsigned /*thread*/) {
                  if (!stop_.sleep_for(patience())) return;
                  std::string state;
                  error_from([&] { state = to_string(arbiter.snapshot()); });
                  arbiter.abort("the test hangs\n" + state);
                }} {}

  ~watchdog() { stop_.raise(); }

 private:
  usher::detail::stop_flag stop_;
  host_threads thread_;
};

rig::rig(const std::vector<unsigned>& sizes, const usher::arbiter_options& options)
    : arbiter{options} {
  if (wants_gpu()) {
    std::vector<unsigned> multiprocessors(sizes.begin(), sizes.end() - 1);
    for (unsigned& count : multiprocessors) count *= 4;
    participants = partition_cards(arbiter, multiprocessors);
  }
  while (participants.size() < sizes.size()) {
    participants.push_back(arbiter.attach_cpu(sizes[participants.size()]));
  }
  watchdog_ = std::make_unique<watchdog>(arbiter);
}

rig::~rig() = default;

u64 rig::sized(u64 on_cpus, u64 with_gpu) const {
  return test::sized(participants.front(), on_cpus, with_gpu);
}

usher::object_state rig::state_of(const std::string& name) const {
  for (const usher::object_state& object : arbiter.snapshot().objects) {
    if (object.name == name) return object;
  }
  throw std::runtime_error{"the snapshot does not list " + name};
}

void rig::await_waiters(const std::string& name, std::size_t count) const {
  await("waiters on " + name, [&] { return state_of(name).waiters.size() >= count; });
}

u64 sized(const usher::participant& who, u64 on_cpu, u64 on_gpu) {
  return who.is_gpu() ? on_gpu : on_cpu;
}

u64 team_size(const usher::participant& who, usher::team_shape shape) {
  return who.multiprocessors() *
         sized(who, 1, u64{shape.threads_per_block} * shape.blocks_per_multiprocessor);
}

void await(const std::string& what, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience() / 3;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error{"gave up waiting for " + what};
    }
    sleep_for(200us);
  }
}

bool is_idle(const usher::participant& who) {
  return usher::detail::access::backend_of(who)->is_idle();
}

void await_idle(const std::vector<usher::participant>& all) {
  await("the kernels to end", [&] { return std::ranges::all_of(all, is_idle); });
}

void until_prompt(const std::function<bool()>& attempt) { await("a prompt attempt", attempt); }

void sleep_for(std::chrono::nanoseconds length) { usher::detail::os::sleep_for(length); }

double stopwatch::seconds() const {
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start_}.count();
}

double longest_lap::mark() {
  const double before = std::exchange(last_, clock_.seconds());
  return longest_ = std::max(longest_, last_ - before);
}

arbiter_pause::arbiter_pause(const usher::arbiter& arbiter) : arbiter_{arbiter} {
  set_paused(arbiter_, true);
}

arbiter_pause::~arbiter_pause() { set_paused(arbiter_, false); }

void with_background(const std::function<void()>& step, const std::function<void()>& body) {
  std::atomic<bool> done = false;
  host_threads background{1, [&](unsigned /*thread*/) {
                            while (!done) step();
                          }};
  try {
    body();
  } catch (...) {
    done = true;
    throw;
  }
  done = true;
  background.join();
}

void with_random_pauses(const usher::arbiter& arbiter, const std::function<void()>& body) {
  u64 dice = 0;
  const auto pause_once = [&] {
    sleep_for(std::chrono::microseconds{mix(++dice) % 4000});
    const arbiter_pause pause{arbiter};
    sleep_for(std::chrono::microseconds{mix(++dice) % 1000});
  };
  with_background(pause_once, body);
}

usher::error error_from(const std::function<void()>& body) {
  try {
    body();
  } catch (const usher::error& thrown) {
    return thrown;
  }
  return {errc::ok, "nothing was thrown"};
}

std::string summary(errc code, const std::string& object, const std::string& participant) {
  return std::string{to_string(code)} + ", " + object + ", " + participant;
}

std::string summary(const usher::error& thrown) {
  return summary(thrown.code(), thrown.object(), thrown.participant());
}

}  // namespace test
