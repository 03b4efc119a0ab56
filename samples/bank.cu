// Transfers between accounts, each under its own lock, while host threads audit the total. The GPU
// side is a plain kernel on streams that the program makes for itself.
#include <algorithm>
#include <deque>
#include <future>
#include <numeric>

#include <usher/usher.hpp>

#include "common/app.hpp"
#include "common/cuda.hpp"

namespace {

constexpr std::int64_t opening_balance = 1'000;

struct transfer {
  std::uint64_t from;
  std::uint64_t to;
  std::int64_t amount;
};

/// A transfer follows from its number, so that the check can repeat it. Overdrafts are allowed.
USHER_HOST_DEVICE transfer transfer_number(std::uint64_t number, std::uint64_t accounts) {
  std::uint64_t bits = (number + 1) * 0x9e37'79b9'7f4a'7c15;
  bits = (bits ^ bits >> 32) * 0xd6e8'feb8'6659'fd93;
  const std::uint64_t from = (bits >> 40) % accounts;
  const std::uint64_t to = (from + 1 + (bits >> 16) % (accounts - 1)) % accounts;
  return {from, to, static_cast<std::int64_t>(bits % 100) + 1};
}

struct teller {
  usher::mutex_array_ref locks;
  usher::buffer_ref<std::int64_t> balances;
  std::uint64_t first;

  USHER_HOST_DEVICE void operator()(std::size_t i) const {
    const transfer t = transfer_number(first + i, balances.size());
    // Everybody locks in rising order, so there is no deadlock.
    const usher::lock_guard lower{locks[t.from < t.to ? t.from : t.to]};
    const usher::lock_guard upper{locks[t.from < t.to ? t.to : t.from]};
    balances[t.from] -= t.amount;
    balances[t.to] += t.amount;
  }
};

#if defined(__CUDACC__)
__global__ void make_transfers(teller serve, std::uint64_t count) {
  for (std::uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
       i += std::uint64_t{gridDim.x} * blockDim.x) {
    serve(i);
  }
}
#endif

struct bank {
  usher::mutex_array locks;
  usher::buffer<std::int64_t> balances;

  /// The total at one instant, which takes every lock.
  [[nodiscard]] std::int64_t audit() const {
    std::deque<usher::lock_guard> held;
    for (std::uint64_t i = 0; i < locks.size(); ++i) held.emplace_back(locks[i]);
    return std::reduce(balances.begin(), balances.end());
  }

  /// Whether the balances are what these transfers give when they are made one after another.
  [[nodiscard]] bool matches_replay(std::uint64_t transfers) const {
    std::vector<std::int64_t> expected(balances.size(), opening_balance);
    for (std::uint64_t number = 0; number < transfers; ++number) {
      const transfer t = transfer_number(number, balances.size());
      expected[t.from] -= t.amount;
      expected[t.to] += t.amount;
    }
    return std::equal(expected.begin(), expected.end(), balances.begin());
  }
};

bool do_business(sample::run& run, std::uint64_t accounts, std::uint64_t each,
                 std::uint64_t auditors) {
  const bank books{{run.arbiter, accounts, "bank.locks"}, {run.arbiter, accounts, "bank.balances"}};
  std::fill(books.balances.begin(), books.balances.end(), opening_balance);
  const std::int64_t total = opening_balance * static_cast<std::int64_t>(accounts);

#if defined(__CUDACC__)
  std::vector<sample::stream> streams(run.participants.size());
  for (const usher::participant& p : run.participants) {
    if (!p.is_gpu()) continue;
    const usher::context_scope scope = p.make_current();
    streams[p.index()] = sample::make_stream();
    sample::load_kernel(make_transfers);
  }
#endif

  const sample::stopwatch clock;
  for (const usher::participant& p : run.participants) {
    const teller serve{books.locks.ref(p), books.balances.ref(p), p.index() * each};
#if defined(__CUDACC__)
    if (p.is_gpu()) {
      const usher::context_scope scope = p.make_current();
      make_transfers<<<8, 32, 0, streams[p.index()].get()>>>(serve, each);
      sample::check(cudaGetLastError());
      p.watch(streams[p.index()].get());  // `wait` now covers the kernel, and reports its faults
      continue;
    }
#endif
    p.launch(each, serve);
  }

  const auto work = std::async(std::launch::async, [&] { run.arbiter.wait(); }).share();
  std::atomic<std::uint64_t> audits = 0;
  std::atomic<std::uint64_t> failed_audits = 0;
  std::vector<std::future<void>> auditing(auditors);
  for (std::future<void>& auditor : auditing) {
    auditor = std::async(std::launch::async, [&, work] {
      do {
        failed_audits += books.audit() == total ? 0 : 1;
        ++audits;
      } while (work.wait_for(std::chrono::milliseconds{5}) != std::future_status::ready);
    });
  }
  work.get();
  const double seconds = clock.seconds();
  for (std::future<void>& auditor : auditing) auditor.get();

  const std::uint64_t transfers = each * run.participants.size();
  const std::int64_t closing = books.audit();
  const bool passed = failed_audits == 0 && closing == total && books.matches_replay(transfers);
  sample::report result{{{"accounts", accounts},
                         {"transfers", transfers},
                         {"total", static_cast<std::uint64_t>(closing)},
                         {"audits", audits.load()},
                         {"failed_audits", failed_audits.load()},
                         {"seconds", seconds},
                         {"passed", passed}}};
  for (const usher::participant& p : run.participants) {
    result.participants.push_back({p.name(), each});
  }
  run.print(result);
  return passed;
}

}  // namespace

int main(int argc, char** argv) {
  std::uint64_t accounts = 256;
  std::uint64_t each = 10'000;
  std::uint64_t auditors = 2;
  sample::app app{"bank", "Transfers between locked accounts, while host threads audit."};
  app.count("--accounts", accounts, 2, 1 << 16, "Accounts, each with its own lock");
  app.count("--transfers", each, 1, 1'000'000'000, "Transfers for each participant");
  app.count("--auditors", auditors, 0, 16, "Host threads that audit");
  return app.main(argc, argv,
                  [&](sample::run& run) { return do_business(run, accounts, each, auditors); });
}
