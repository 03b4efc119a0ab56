// The problem: heat spreads in a square plate whose rim is held at zero.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace heat {

/// Temperatures at `size` by `size` points, and on the rim around them.
class field {
 public:
  /// The exact solution after the time that `steps` stand for. At step 0 it is the starting state.
  static field analytic(std::uint32_t size, std::uint64_t steps);

  /// The most by which the stencil may differ from `analytic`.
  static double error_limit(std::uint32_t size, std::uint64_t steps);

  [[nodiscard]] std::uint32_t size() const { return size_; }

  /// A row of `size() + 2` values. Rows 0 and `size() + 1` are the rim.
  [[nodiscard]] double* row(std::size_t index) { return &cells_[index * (size_ + 2)]; }

  [[nodiscard]] bool has_bits_of(const field& other) const;
  [[nodiscard]] double distance_to(const field& other) const;

  /// A hash of the bits, by which to compare runs.
  [[nodiscard]] std::string checksum() const;

  /// Writes a PPM picture: red is above zero and blue below. Returns false if it cannot.
  [[nodiscard]] bool draw(const std::string& path) const;

 private:
  explicit field(std::uint32_t size)
      : size_{size}, cells_(std::size_t{size + 2} * std::size_t{size + 2}) {}

  std::uint32_t size_;
  std::vector<double> cells_;
};

}  // namespace heat
