// The usual way, for comparison: at each step the host launches, copies the halos and joins.
#pragma once

#include "common/run.hpp"
#include "heat/slab.hpp"

namespace heat {

struct step_cell {
  slab_ref cells;
  USHER_HOST_DEVICE void operator()(std::size_t cell) const { cells.relax(cells.place(cell)); }
};

#if defined(__CUDACC__)
static __global__ void step_once(slab_ref cells) {
  const std::uint32_t cell = blockIdx.x * blockDim.x + threadIdx.x;
  if (cell < cells.rows * cells.columns) cells.relax(cells.place(cell));
}
#endif

inline void launch_step(const usher::participant& p, const slab_ref& cells) {
  const std::uint32_t count = cells.rows * cells.columns;
#if defined(__CUDACC__)
  if (p.is_gpu()) {
    const usher::context_scope scope = p.make_current();
    step_once<<<(count + 255) / 256, 256, 0, p.stream()>>>(cells);
    sample::check(cudaGetLastError());
    return;
  }
#endif
  p.launch(count, step_cell{cells});
}

/// Takes `steps` steps, and returns the seconds that they took.
inline double step_from_host(usher::arbiter& arbiter, const std::vector<slab>& slabs,
                             std::uint64_t steps) {
  // Pinned rows: each slab's first and last, for even and for odd steps.
  const std::uint32_t columns = slabs.front().cells.columns;
  const usher::buffer<double> staging{arbiter, 4 * slabs.size() * columns};
  const auto edge = [&](std::uint64_t step, std::size_t slab, std::size_t last) {
    return &staging[((step % 2 * slabs.size() + slab) * 2 + last) * columns];
  };

  const sample::stopwatch clock;
  for (std::uint64_t step = 0; step < steps; ++step) {
    const auto for_each_slab = [&](auto act) {
      for (std::size_t i = 0; i < slabs.size(); ++i) {
        act(i, slabs[i].memory, step % 2 == 0 ? slabs[i].cells : slabs[i].cells.stepped());
      }
    };
    for_each_slab([&](std::size_t i, const sample::local_array<double>& memory, slab_ref s) {
      if (step != 0 && i != 0) memory.copy(s.now + s.place(0, 1), edge(step, i - 1, 1), columns);
      if (step != 0 && i + 1 != slabs.size()) {
        memory.copy(s.now + s.place(s.rows + 1, 1), edge(step, i + 1, 0), columns);
      }
      launch_step(slabs[i].owner, s);
    });
    for_each_slab([&](std::size_t i, const sample::local_array<double>& memory, slab_ref s) {
      if (i != 0) memory.copy(edge(step + 1, i, 0), s.next + s.place(1, 1), columns);
      if (i + 1 != slabs.size()) {
        memory.copy(edge(step + 1, i, 1), s.next + s.place(s.rows, 1), columns);
      }
    });
    for (const slab& part : slabs) part.memory.join();
  }
  return clock.seconds();
}

}  // namespace heat
