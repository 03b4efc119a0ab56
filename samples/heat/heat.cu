// Diffusion in a plate, cut into slabs. Each participant runs one kernel for all the time steps:
// an exchange carries the halos, and a barrier reduces the residual.
#include <usher/usher.hpp>

#include "common/app.hpp"
#include "heat/host_driven.hpp"
#include "heat/slab.hpp"

namespace {

struct settings {
  std::uint64_t size = 0;
  std::uint64_t steps = 0;
  double tolerance = 0;
  std::string picture;
};

struct ending {
  std::uint64_t steps;
  double residual;  // the most that a cell changed in the last step
};

struct diffuse {
  heat::slab_ref start;
  usher::exchange_ref<double> edges;  // a party's row is its slab's first row, then its last
  usher::barrier_ref meeting;
  usher::buffer_ref<ending> endings;
  std::uint64_t most_steps;
  double tolerance;

  USHER_HOST_DEVICE void operator()(const usher::team& all) const {
    heat::slab_ref slab = start;
    const std::uint64_t me = edges.party();
    const std::uint64_t columns = slab.columns;
    const std::uint64_t inner_end = (slab.rows - 1) * columns;
    const auto edge = [&](std::uint64_t i) {
      return slab.place(i < columns ? i : inner_end + i - columns);
    };

    auto halos = edges.share(all, [&](std::uint64_t i) { return slab.now[edge(i)]; });
    for (std::uint64_t step = 1;; ++step, slab = slab.stepped()) {
      for (std::uint64_t cell = columns + all.rank(); cell < inner_end; cell += all.size()) {
        slab.relax(slab.place(cell));
      }
      // Each edge cell reads its neighbour's last value and shares its own next one.
      halos = edges.share(all, [&](std::uint64_t i) {
        const std::uint32_t at = edge(i);
        if (i < columns && me != 0) {
          slab.now[at - columns - 2] = halos.at(me - 1, columns + i);
        } else if (i >= columns && me + 1 != edges.parties()) {
          slab.now[at + columns + 2] = halos.at(me + 1, i - columns);
        }
        slab.relax(at);
        return slab.next[at];
      });
      if (step % 100 != 0 && step != most_steps) continue;

      double residual = 0;
      for (std::uint64_t cell = all.rank(); cell < inner_end + columns; cell += all.size()) {
        residual = fmax(residual, fabs(slab.next[slab.place(cell)] - slab.now[slab.place(cell)]));
      }
      residual = meeting.arrive_and_reduce(all, residual, usher::reduction::max);
      if (residual < tolerance || step == most_steps) {
        if (all.rank() == 0) endings[me] = {step, residual};
        return;
      }
    }
  }
};

struct outcome {
  heat::field plate;
  ending end{};
  double seconds = 0;
  std::vector<sample::share> rows{};
};

outcome solve(usher::arbiter& arbiter, const std::vector<usher::participant>& participants,
              const heat::field& start, const settings& wanted) {
  outcome result{start};
  const std::vector<heat::slab> slabs = heat::scatter(result.plate, participants);
  const usher::exchange<double> edges{arbiter, slabs.size(), 2 * wanted.size, "heat.edges"};
  const usher::barrier meeting{arbiter, slabs.size(), "heat.residual"};
  const usher::buffer<ending> endings{arbiter, slabs.size()};

  const sample::stopwatch clock;
  for (std::size_t i = 0; i < slabs.size(); ++i) {
    const usher::participant& p = slabs[i].owner;
    p.launch_team(diffuse{slabs[i].cells, edges.ref(p, i), meeting.ref(p), endings.ref(p),
                          wanted.steps, wanted.tolerance},
                  {.blocks_per_multiprocessor = 2});
    result.rows.push_back({p.name(), slabs[i].cells.rows});
  }
  arbiter.wait();
  result.seconds = clock.seconds();
  result.end = endings[0];
  heat::gather(result.plate, slabs, result.end.steps);
  return result;
}

bool compare(sample::run& run, const settings& wanted) {
  const auto size = static_cast<std::uint32_t>(wanted.size);
  heat::field plate = heat::field::analytic(size, 0);
  const outcome alone = solve(run.arbiter, {run.participants.front()}, plate, wanted);
  const outcome shared = solve(run.arbiter, run.participants, plate, wanted);
  const std::uint64_t steps = shared.end.steps;

  const std::vector<heat::slab> slabs = heat::scatter(plate, run.participants);
  const double host_seconds = heat::step_from_host(run.arbiter, slabs, steps);
  heat::gather(plate, slabs, steps);

  const bool identical = shared.plate.has_bits_of(alone.plate) && shared.plate.has_bits_of(plate) &&
                         shared.end.residual == alone.end.residual;
  const double error = shared.plate.distance_to(heat::field::analytic(size, steps));
  const bool passed = identical && error <= heat::field::error_limit(size, steps);
  if (!wanted.picture.empty() && !shared.plate.draw(wanted.picture)) {
    throw sample::usage_error{"--picture: cannot write '" + wanted.picture + "'"};
  }
  run.print({{{"size", wanted.size},
              {"steps", steps},
              {"residual", shared.end.residual},
              {"analytic_error", error},
              {"identical", identical},
              {"checksum", shared.plate.checksum()},
              {"seconds", shared.seconds},
              {"seconds_per_step", shared.seconds / static_cast<double>(steps)},
              {"host_driven_seconds_per_step", host_seconds / static_cast<double>(steps)},
              {"passed", passed}},
             shared.rows});
  return passed;
}

}  // namespace

int main(int argc, char** argv) {
  settings wanted;
  sample::app app{"heat", "Diffusion in a plate, with one kernel for all the time steps."};
  app.count("--size", wanted.size, 16, 8192,
            "Points along a side. The default is 512 with a GPU, and otherwise 256");
  app.count("--steps", wanted.steps, 1, 1'000'000'000,
            "Time steps. The default is 5000 with a GPU, and otherwise 1000");
  app.real("--tolerance", wanted.tolerance, 0, 1, "Stop once the residual is below this");
  app.text("--picture", wanted.picture, "Write the field to this file, as PPM");
  return app.main(argc, argv, [&](sample::run& run) {
    if (wanted.size == 0) wanted.size = run.has_gpu() ? 512 : 256;
    if (wanted.steps == 0) wanted.steps = run.has_gpu() ? 5000 : 1000;
    if (wanted.size < 2 * run.participants.size()) {
      throw sample::usage_error{"--size: each participant needs two rows"};
    }
    return compare(run, wanted);
  });
}
