#include "heat/field.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <fstream>
#include <iomanip>
#include <numbers>
#include <sstream>

namespace heat {
namespace {

/// Diffusivity times the time step, over the square of the spacing. The stencil's weights give it.
constexpr double rate = 0.125;

/// A product of two sines, which keeps its shape as it fades.
struct mode {
  double height;
  double across;  // half waves
  double down;

  /// The square of the angle between neighbouring points.
  [[nodiscard]] double sharpness(std::uint32_t size) const {
    return (across * across + down * down) * std::pow(std::numbers::pi / (size + 1), 2);
  }

  [[nodiscard]] double decay(std::uint32_t size, std::uint64_t steps) const {
    return rate * sharpness(size) * static_cast<double>(steps);
  }
};

constexpr std::array<mode, 2> modes{{{1, 1, 1}, {0.75, 4, 3}}};

std::vector<double> wave(double half_waves, std::uint32_t size) {
  std::vector<double> values(size + 1);
  for (std::uint32_t i = 1; i <= size; ++i) {
    values[i] = std::sin(half_waves * std::numbers::pi * i / (size + 1));
  }
  return values;
}

std::uint64_t bits_of(double value) { return std::bit_cast<std::uint64_t>(value); }

}  // namespace

field field::analytic(std::uint32_t size, std::uint64_t steps) {
  field made{size};
  for (const mode& part : modes) {
    const double height = part.height * std::exp(-part.decay(size, steps));
    const std::vector<double> across = wave(part.across, size);
    const std::vector<double> down = wave(part.down, size);
    for (std::uint32_t y = 1; y <= size; ++y) {
      for (std::uint32_t x = 1; x <= size; ++x) made.row(y)[x] += height * down[y] * across[x];
    }
  }
  return made;
}

double field::error_limit(std::uint32_t size, std::uint64_t steps) {
  double limit = 1e-12;  // rounding
  for (const mode& part : modes) {
    // To leading order, the stencil's decay is off by at most `sharpness / 48` of itself.
    const double decay = part.decay(size, steps);
    limit += part.height * std::exp(-decay) * decay * part.sharpness(size) / 24;
  }
  return limit;
}

bool field::has_bits_of(const field& other) const {
  return std::ranges::equal(cells_, other.cells_, {}, bits_of, bits_of);
}

double field::distance_to(const field& other) const {
  double most = 0;
  for (std::size_t i = 0; i < cells_.size(); ++i) {
    const double difference = std::abs(cells_[i] - other.cells_[i]);
    if (std::isnan(difference)) return difference;
    most = std::max(most, difference);
  }
  return most;
}

std::string field::checksum() const {
  std::uint64_t hash = 0;
  for (const double cell : cells_) hash = (std::rotl(hash, 29) ^ bits_of(cell)) * 0x100'0000'01b3;
  std::ostringstream text;
  text << std::hex << std::setw(16) << std::setfill('0') << hash;
  return text.str();
}

bool field::draw(const std::string& path) const {
  double most = 1e-300;
  for (const double cell : cells_) most = std::max(most, std::abs(cell));
  std::ofstream out{path, std::ios::binary};
  out << "P6\n" << size_ + 2 << ' ' << size_ + 2 << "\n255\n";
  for (const double cell : cells_) {
    const auto pale = static_cast<char>(std::lround(255 * (1 - std::abs(cell) / most)));
    out.put(cell < 0 ? pale : '\xff').put(pale).put(cell < 0 ? '\xff' : pale);
  }
  out.close();
  return !out.fail();
}

}  // namespace heat
