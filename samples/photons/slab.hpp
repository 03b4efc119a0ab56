// One photon's walk through a slab: table 6.1 of the MCML manual (Wang and Jacques).
#pragma once

#include <cmath>
#include <cstdint>

#include <usher/device.cuh>

namespace photons {

inline constexpr float thickness = 0.02F;  // cm
inline constexpr float absorption = 10;    // per cm
inline constexpr float scattering = 90;    // per cm
inline constexpr float anisotropy = 0.75F;

/// A photon's fate is the layer that absorbs it, from 0, or one of the two ways out.
inline constexpr unsigned layers = 16;
inline constexpr unsigned reflected = layers;
inline constexpr unsigned transmitted = layers + 1;
inline constexpr unsigned fates = layers + 2;

/// SplitMix64. The stream depends on the photon's index alone, and not on who traces it.
class random_stream {
 public:
  USHER_HOST_DEVICE explicit random_stream(std::uint64_t index) : state_{scramble(index)} {}

  /// Uniform, and strictly between 0 and 1.
  USHER_HOST_DEVICE float next() {
    state_ += 0x9e37'79b9'7f4a'7c15;
    return static_cast<float>(static_cast<std::uint32_t>(scramble(state_) >> 40) | 1) * 0x1p-24F;
  }

 private:
  USHER_HOST_DEVICE static std::uint64_t scramble(std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58'476d'1ce4'e5b9;
    bits = (bits ^ bits >> 27) * 0x94d0'49bb'1331'11eb;
    return bits ^ bits >> 31;
  }

  std::uint64_t state_;
};

/// Deflects a photon by Henyey and Greenstein's law. `heading` is its cosine to the slab's normal.
USHER_HOST_DEVICE inline float scatter(float heading, random_stream& random) {
  constexpr float g = anisotropy;
  const float ratio = (1 - g * g) / (1 - g + 2 * g * random.next());
  const float cosine = (1 + g * g - ratio * ratio) / (2 * g);
  const float sines = sqrtf(fmaxf((1 - heading * heading) * (1 - cosine * cosine), 0));
  return heading * cosine + sines * cosf(3.14159265F * random.next());
}

USHER_HOST_DEVICE inline unsigned fate_of(std::uint64_t photon) {
  constexpr float extinction = absorption + scattering;
  random_stream random{photon};
  float depth = 0;
  for (float heading = 1;; heading = scatter(heading, random)) {
    depth -= heading * logf(random.next()) / extinction;
    if (depth < 0) return reflected;
    if (depth >= thickness) return transmitted;
    if (random.next() < absorption / extinction) {
      return static_cast<unsigned>(fminf(depth / thickness * layers, layers - 1));
    }
  }
}

}  // namespace photons
