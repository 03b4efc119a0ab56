#include "engine/arbiter_thread.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <utility>

#include <concurrentqueue.h>
#include <boost/lockfree/spsc_queue.hpp>

#include "engine/snapshots.hpp"
#include "support/backoff.hpp"
#include "support/os.hpp"
#include "support/thread.hpp"

namespace usher::detail {
namespace {

using namespace std::chrono_literals;

constexpr u64 duty_interval = 500'000;
constexpr int passes_between_clock_reads = 16;

std::unique_ptr<trace_writer> open_trace(const arbiter_options& options, const region& shared) {
  std::string path =
      options.trace_file.empty() ? os::environment("USHER_TRACE") : options.trace_file;
  if (path.empty()) return nullptr;
  if (shared.host.machine != 0) path += "." + std::to_string(shared.host.machine);
  return std::make_unique<trace_writer>(path);
}

void warn_of_single_core() {
  static std::atomic_flag warned;
  if (warned.test_and_set()) return;
  std::fputs(
      "usher: this process may use only one core, so calls will be slow. Give it more, as with "
      "mpirun --bind-to none.\n",
      stderr);
}

}  // namespace

class arbiter_thread::loop {
 public:
  loop(region& shared, const arbiter_options& options, neighbours tree, discard_pile& discards)
      : region_{shared},
        options_{options},
        trace_{open_trace(options, shared)},
        core_{shared, std::move(tree), discards, trace_.get()} {
    if (inherited_cores_.size() == 1) warn_of_single_core();
    thread_ = {"usher-arbiter", [this] { run(); }, inherited_cores_};
  }

  ~loop() {
    stopping_ = true;
    thread_.join();
    while (collect_letters()) {
    }
  }

  loop(const loop&) = delete;
  loop& operator=(const loop&) = delete;

  void submit(std::function<void(arbiter_core&)> job) {
    // The queue orders by stand-alone fences, which ThreadSanitizer cannot follow, and it may seem
    // empty when it is not. The count settles both: it is what the loop looks at.
    auto boxed = std::make_unique<std::function<void(arbiter_core&)>>(std::move(job));
    if (!jobs_.enqueue(std::move(boxed))) throw std::bad_alloc{};
    submitted_.fetch_add(1, std::memory_order_release);  // pairs with the load in run_jobs
  }

  std::optional<letter_batch> collect_letters() {
    letter_batch* next = nullptr;
    if (!outgoing_.pop(next)) return std::nullopt;
    const std::unique_ptr<letter_batch> batch{next};
    return std::move(*batch);
  }

  void move_near(const std::vector<unsigned>& cores) {
    if (!options_.pin_near_gpus) return;
    submit([this, cores](arbiter_core& /*unused*/) {
      std::ranges::copy_if(cores, std::back_inserter(near_cores_), [this](unsigned core) {
        return std::ranges::find(inherited_cores_, core) != inherited_cores_.end();
      });
      if (!near_cores_.empty()) os::confine_this_thread(near_cores_);
    });
  }

  void set_paused(bool paused) {
    pause_wanted_ = paused;
    while (is_paused_ != paused) os::sleep_for(50us);
  }

 private:
  void run() noexcept {
    backoff idle{options_.spin_time, options_.yield_time, options_.longest_sleep};
    bool rested = false;
    while (!stopping_) {
      try {
        const bool busy =
            work(rested || idle.takes_turns() ? 1 : passes_between_clock_reads, rested);
        const u64 time = now();
        if (time >= next_duties_) run_periodic_duties(time);
        if (busy) idle.reset(time);
        rested = !busy && idle.rest(time);
        if (pause_wanted_) stay_paused();
      } catch (const std::bad_alloc&) {
        region_.abort(errc::out_of_memory, "the arbiter's process ran out of memory");
      } catch (const std::exception& trouble) {
        region_.abort(errc::protocol_error, trouble.what());
      }
    }
  }

  bool work(int passes, bool rested) {
    bool busy = false;
    for (int pass = 0; pass < passes; ++pass) {
      busy |= core_.slots.poll(rested);
      busy |= core_.control.poll();
      busy |= run_jobs();
      if (!core_.letters.pending().empty()) send_letters();
    }
    return busy;
  }

  bool run_jobs() {
    const u64 submitted = submitted_.load(std::memory_order_acquire);
    if (submitted == jobs_run_) return false;
    std::unique_ptr<std::function<void(arbiter_core&)>> job;
    while (jobs_run_ != submitted && jobs_.try_dequeue(job)) {
      ++jobs_run_;
      (*job)(core_);
    }
    return true;
  }

  /// Letters that find the ring full stay in the core, and go with the next batch.
  void send_letters() {
    std::map<u32, byte_vector>& waiting = core_.letters.pending();
    while (!waiting.empty() && outgoing_.write_available() != 0) {
      auto first = waiting.extract(waiting.begin());
      outgoing_.push(new letter_batch{first.key(), std::move(first.mapped())});
    }
  }

  void run_periodic_duties(u64 time) {
    next_duties_ = time + duty_interval;
    store(&region_.header.heartbeat, time);
    core_.slots.cool_down();
    if (region_.abort_code() != errc::ok) {
      core_.links.spread_abort();
    } else if (options_.stall_limit.count() != 0) {
      check_for_stall(time);
    }
  }

  void check_for_stall(u64 time) {
    const u64 limit = nanoseconds_in(options_.stall_limit);
    if (time - last_stall_check_ < limit / 16) return;
    // A long gap between two checks means that the process was suspended, and nothing could change.
    const u64 longest_gap = limit / 8 + nanoseconds_in(options_.longest_sleep);
    quiet_time_ += std::min(time - std::exchange(last_stall_check_, time), longest_gap);
    core_.links.report_progress();
    if (core_.requests.totals().changes != changes_ || !is_stuck(core_.objects)) {
      changes_ = core_.requests.totals().changes;
      quiet_time_ = 0;
    } else if (quiet_time_ >= limit) {
      const std::string report = "nothing changed for " +
                                 std::to_string(options_.stall_limit.count()) + " ms\n" +
                                 to_string(take_snapshot(core_.objects, region_));
      region_.abort(errc::stalled, report);
      std::fputs(("usher: stalled: " + report).c_str(), stderr);
    }
  }

  void stay_paused() {
    is_paused_ = true;
    while (pause_wanted_ && !stopping_) os::sleep_for(50us);
    is_paused_ = false;
  }

  region& region_;
  arbiter_options options_;
  std::unique_ptr<trace_writer> trace_;
  arbiter_core core_;

  moodycamel::ConcurrentQueue<std::unique_ptr<std::function<void(arbiter_core&)>>> jobs_;
  std::atomic<u64> submitted_ = 0;
  u64 jobs_run_ = 0;
  boost::lockfree::spsc_queue<letter_batch*, boost::lockfree::capacity<256>> outgoing_;

  u64 next_duties_ = 0;
  u64 last_stall_check_ = now();
  u64 changes_ = 0;
  u64 quiet_time_ = 0;
  std::vector<unsigned> inherited_cores_ = os::cores_for_new_threads();
  std::vector<unsigned> near_cores_;

  std::atomic<bool> stopping_ = false;
  std::atomic<bool> pause_wanted_ = false;
  std::atomic<bool> is_paused_ = false;
  joining_thread thread_;
};

arbiter_thread::arbiter_thread(region& shared, const arbiter_options& options, neighbours tree,
                               discard_pile& discards)
    : loop_{std::make_unique<loop>(shared, options, std::move(tree), discards)} {}

arbiter_thread::~arbiter_thread() = default;

void arbiter_thread::submit(std::function<void(arbiter_core&)> job) {
  loop_->submit(std::move(job));
}
std::optional<letter_batch> arbiter_thread::collect_letters() { return loop_->collect_letters(); }
void arbiter_thread::move_near(const std::vector<unsigned>& cores) { loop_->move_near(cores); }

void arbiter_thread::set_paused(bool paused) { loop_->set_paused(paused); }

}  // namespace usher::detail
