// A participant's rows of the field, in its own memory, and the stencil that steps them.
#pragma once

#include <cmath>
#include <vector>

#include <usher/usher.hpp>

#include "common/cuda.hpp"
#include "heat/field.hpp"

namespace heat {

/// The kernel's view of a slab. Rows and columns count from 1; rows 0 and `rows + 1` are the halo.
struct slab_ref {
  double* now;
  double* next;
  std::uint32_t rows;
  std::uint32_t columns;

  [[nodiscard]] USHER_HOST_DEVICE std::uint32_t place(std::uint32_t row,
                                                      std::uint32_t column) const {
    return row * (columns + 2) + column;
  }

  /// Where the cell with this number is, counting the slab's own cells from 0.
  [[nodiscard]] USHER_HOST_DEVICE std::uint32_t place(std::uint64_t cell) const {
    const auto number = static_cast<std::uint32_t>(cell);
    return place(number / columns + 1, number % columns + 1);
  }

  /// Steps one cell. No product feeds a sum, so no compiler can
  /// fuse the two, and GPUs and CPUs give the same bits.
  USHER_HOST_DEVICE void relax(std::uint32_t at) const {
    const double twice = now[at] + now[at];
    const double around =
        (now[at - 1] + now[at + 1]) + (now[at - columns - 2] + now[at + columns + 2]);
    next[at] = (around + (twice + twice)) * 0.125;
  }

  /// The view for the step after this one.
  [[nodiscard]] USHER_HOST_DEVICE slab_ref stepped() const { return {next, now, rows, columns}; }
};

struct slab {
  usher::participant owner;
  std::uint32_t rows_above;
  sample::local_array<double> memory;
  slab_ref cells;
};

/// Cuts a field into a slab for each participant. Slabs follow the participants' sizes, with a
/// slope from first to last so that they are uneven anyway, and each has at least two rows.
inline std::vector<slab> scatter(field& whole, const std::vector<usher::participant>& owners) {
  std::vector<std::size_t> weight_before{0};
  for (const usher::participant& p : owners) {
    const std::size_t strength = std::size_t{p.multiprocessors()} * (p.is_gpu() ? 16 : 1);
    weight_before.push_back(weight_before.back() +
                            strength * (owners.size() + weight_before.size()));
  }
  const auto rows_above = [&](std::size_t i) {
    const std::size_t spare = whole.size() - 2 * owners.size();
    return static_cast<std::uint32_t>(2 * i + spare * weight_before[i] / weight_before.back());
  };

  std::vector<slab> slabs;
  for (std::size_t i = 0; i < owners.size(); ++i) {
    const std::uint32_t rows = rows_above(i + 1) - rows_above(i);
    const std::size_t plane = std::size_t{rows + 2} * (whole.size() + 2);
    sample::local_array<double> memory{owners[i], 2 * plane};
    const slab_ref cells{memory.data(), memory.data() + plane, rows, whole.size()};
    memory.copy(cells.now, whole.row(rows_above(i)), plane);
    memory.copy(cells.next, whole.row(rows_above(i)), plane);
    memory.join();
    slabs.push_back({owners[i], rows_above(i), std::move(memory), cells});
  }
  return slabs;
}

/// Copies slabs that have taken `steps` steps back into the field.
inline void gather(field& whole, const std::vector<slab>& slabs, std::uint64_t steps) {
  for (const slab& part : slabs) {
    const slab_ref cells = steps % 2 == 0 ? part.cells : part.cells.stepped();
    part.memory.copy(whole.row(part.rows_above + 1), cells.now + cells.place(1, 0),
                     cells.place(cells.rows, 0));
    part.memory.join();
  }
}

}  // namespace heat
