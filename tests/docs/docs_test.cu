// Runs the examples of one page and checks their results. It does without Catch2, which nvcc is
// slow to compile.
#include <algorithm>
#include <bit>
#include <future>
#include <stdexcept>
#include <string_view>

#include "examples.hpp"

namespace {

constexpr int skipped = 77;

void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error{what};
}

void check_tasks(usher::arbiter& arbiter, const guide::participants& all) {
  // The numbers of solutions on boards of 1 to 8 squares a side.
  expect(guide::count_up_to(arbiter, all, 8) == 1 + 0 + 0 + 2 + 10 + 4 + 40 + 92, "queens");
}

void check_histogram(usher::arbiter& arbiter, const guide::participants& all) {
  expect(guide::residues(arbiter, all, 7) == std::vector<unsigned>{1, 2, 2, 0, 2, 0, 0}, "squares");
}

void check_mail(usher::arbiter& arbiter, const guide::participants& two) {
  constexpr unsigned each = 500;
  const std::vector<unsigned> steps = guide::count_steps(arbiter, two, each);
  for (unsigned n = 1; n < 2 * each; ++n) {
    // A doubling for each bit after the first, and an addition for each one among them.
    const int fewest = static_cast<int>(std::bit_width(n)) + std::popcount(n) - 2;
    expect(static_cast<int>(steps[n % 2 * each + n / 2]) == fewest, "steps");
  }
}

void check_locks(usher::arbiter& arbiter, const guide::participants& all) {
  const usher::buffer<int> balances{arbiter, 8};
  guide::pay(arbiter, all, balances, 8 * 20 + 1);  // whole laps, and one more from 0 to 1
  const int each = static_cast<int>(all.size());
  expect(std::ranges::equal(balances, std::vector{-each, each, 0, 0, 0, 0, 0, 0}), "balances");
}

void check_time_steps(usher::arbiter& arbiter, const guide::participants& all) {
  constexpr std::size_t width = 100;
  const usher::buffer<double> plate{arbiter, 2 * width};
  std::fill_n(plate.begin(), width, 1.0);
  guide::solve(arbiter, all, {plate.ref(all[0]).data(), plate.ref(all[1]).data() + width}, width);
  expect(std::ranges::all_of(plate, [](double cell) { return std::abs(cell - 0.5) < 1e-6; }),
         "cells");
}

void check_rounds(usher::arbiter& arbiter, const guide::participants& all) {
  const usher::work_queue<int> cells{arbiter};
  const usher::barrier meeting{arbiter, all.size()};
  const usher::atomic<int> born{arbiter};
  guide::resume(cells, {.anywhere = {5}, .directed = {{7, {3}}}, .next_round = {2}}, all);
  for (const auto& p : all) p.launch_team(guide::breed{cells.ref(p), meeting.ref(p), born.ref(p)});
  arbiter.wait();
  expect(born.load() == 63 + 15 + 7, "generations");
}

/// The last participant has failed already.
void check_going_on(usher::arbiter& arbiter, const guide::participants& all) {
  constexpr std::uint64_t n = 10'000;
  expect(guide::sum_squares(arbiter, all, n + 1) == n * (n + 1) * (2 * n + 1) / 6, "squares");
  expect(arbiter.recover().size() == all.size() - 1, "the participants that are left");
}

void check_errors(usher::arbiter& arbiter, const usher::participant& victim) {
  const usher::mutex lock{arbiter};
  int guarded = 1;
  try {
    const usher::lock_guard hold{lock};
    throw std::logic_error{"leaves the section half done"};
  } catch (const std::logic_error&) {
    // Each try is brief, and on a busy machine may end before the arbiter has answered.
    bool cleared = false;
    for (int tries = 0; tries < 300 && !cleared; ++tries)
      cleared = guide::try_to_clear(lock, guarded);
    expect(cleared && guarded == 0, "a dead holder");
  }
  expect(lock.try_lock(), "a recovered lock");
  expect(!guide::try_to_clear(lock, guarded), "a held lock");
  lock.unlock();

  expect(guide::finish(arbiter), "a sound run");
  const usher::mutex_array too_few{arbiter, 1, "accounts"};
  const usher::buffer<int> balances{arbiter, 2};
  victim.launch(1, guide::pay_next{too_few.ref(victim), balances.ref(victim)});
  expect(!guide::finish(arbiter), "a failed run");
}

void check_retries() {
  usher::arbiter arbiter;
  const usher::mutex lock{arbiter};
  int chores = 0;
  expect(guide::lock_between_chores(lock.host_ref(), chores) && chores == 0, "a free lock");
  auto other = std::async(std::launch::async,
                          [&] { return guide::lock_between_chores(lock.host_ref(), chores); });
  arbiter.abort();
  expect(other.get() == usher::errc::aborted, "retries that end with an abort");
}

void check_guide(usher::arbiter& arbiter, const guide::participants& two) {
  check_histogram(arbiter, two);
  check_tasks(arbiter, two);
  check_mail(arbiter, two);
  check_locks(arbiter, two);
  check_time_steps(arbiter, two);
  check_rounds(arbiter, two);
  check_errors(arbiter, two.back());
  check_going_on(arbiter, two);
  check_retries();
}

#if defined(EXAMPLES_HAVE_KERNELS)
void check_tiles(usher::arbiter& arbiter, const guide::participants& gpus) {
  const usher::buffer<int> sums{arbiter, 1000};
  const usher::buffer<int> cells{arbiter, 300 * sums.size()};
  std::ranges::fill(cells, 2);
  const usher::work_range rows{arbiter, sums.size()};
  for (const auto& gpu : gpus) {
    const auto scope = gpu.make_current();
    guide::sum_rows<<<gpu.multiprocessors(), 128, 0, gpu.stream()>>>(rows.ref(gpu), cells.ref(gpu),
                                                                     sums.ref(gpu));
    gpu.watch(gpu.stream());
  }
  arbiter.wait();
  expect(std::ranges::count(sums, 600) == 1000, "rows");
}

void check_graphs(usher::arbiter& arbiter, const guide::participants& gpus) {
  const usher::buffer<int> ages{arbiter, 1000};
  const usher::work_range cells{arbiter, ages.size()};
  const usher::barrier meeting{arbiter, gpus.size()};
  std::vector<cudaGraphExec_t> steps;
  for (const auto& gpu : gpus) {
    const auto scope = gpu.make_current();
    cudaGraph_t step = guide::capture_step(gpu, cells, meeting, ages);
    expect(cudaGraphInstantiate(&steps.emplace_back(), step, 0) == cudaSuccess, "a captured step");
    cudaGraphDestroy(step);
  }
  for (std::size_t turn = 0; turn < 20 * gpus.size(); ++turn)
    cudaGraphLaunch(steps[turn % gpus.size()], gpus[turn % gpus.size()].stream());
  for (const auto& gpu : gpus) gpu.watch(gpu.stream());
  arbiter.wait();
  for (cudaGraphExec_t step : steps) cudaGraphExecDestroy(step);
  expect(std::ranges::count(ages, 20) == 1000, "ages");
}
#endif

int check_guide_on_gpu() {
#if defined(EXAMPLES_HAVE_KERNELS)
  if (usher::gpu_count() != 0) {
    usher::arbiter arbiter;
    const guide::participants halves = arbiter.split_gpu(0, 2);
    const usher::buffer<float> image{arbiter, 100'000};
    guide::render(arbiter, halves, image);
    for (std::size_t i = 0; i < image.size(); ++i) {
      expect(image[i] == std::sqrt(static_cast<float>(i)), "pixels");
    }
    check_tiles(arbiter, halves);
    check_graphs(arbiter, halves);
    check_guide(arbiter, halves);
    return 0;
  }
#endif
  std::puts("skipped: there is no GPU");
  return skipped;
}

}  // namespace

int main(int count, char** arguments) try {
  const std::string_view page = count == 2 ? arguments[1] : "";
  if (page == "readme") return readme::main();
  if (page == "guide_on_gpu") return check_guide_on_gpu();
  expect(page == "guide", "usage: docs_test readme|guide|guide_on_gpu");
  usher::arbiter arbiter;
  check_guide(arbiter, {arbiter.attach_cpu(2), arbiter.attach_cpu(1)});
  return 0;
} catch (const std::exception& cause) {
  std::fprintf(stderr, "failed: %s\n", cause.what());
  return 1;
}
