// The smallest program: every thread of every participant takes a ticket from one counter.
#include <algorithm>

#include <usher/usher.hpp>

#include "common/app.hpp"

namespace {

struct take_ticket {
  usher::atomic_ref<std::uint64_t> next;
  usher::buffer_ref<std::uint8_t> taken_by;
  std::uint8_t me;

  USHER_HOST_DEVICE void operator()(std::size_t /*index*/) const {
    taken_by[next.fetch_add(1)] = me;
  }
};

bool hand_out(sample::run& run, std::uint64_t each) {
  const std::uint64_t total = each * run.participants.size();
  const usher::atomic<std::uint64_t> next{run.arbiter, 0, "next"};
  const usher::buffer<std::uint8_t> taken_by{run.arbiter, total, "taken_by"};

  const sample::stopwatch clock;
  for (const usher::participant& p : run.participants) {
    p.launch(each,
             take_ticket{next.ref(p), taken_by.ref(p), static_cast<std::uint8_t>(p.index() + 1)});
  }
  run.arbiter.wait();

  // A ticket given out twice would leave someone short.
  sample::report result{{{"tickets", next.load()}, {"seconds", clock.seconds()}}};
  bool exact = next.load() == total;
  for (const usher::participant& p : run.participants) {
    const auto got =
        static_cast<std::uint64_t>(std::count(taken_by.begin(), taken_by.end(), p.index() + 1));
    result.participants.push_back({p.name(), got});
    exact = exact && got == each;
  }
  result.figures.emplace_back("exact", exact);
  run.print(result);
  return exact;
}

}  // namespace

int main(int argc, char** argv) {
  std::uint64_t each = 100'000;
  sample::app app{"tickets", "Every participant takes tickets from one counter."};
  app.count("--tickets", each, 1, 500'000, "Tickets for each participant");
  return app.main(argc, argv, [&](sample::run& run) { return hand_out(run, each); });
}
