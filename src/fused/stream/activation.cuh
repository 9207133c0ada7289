// A hidden level's activation in the stream kernel, on one of a warp's tiles.
#pragma once

#include "fused/common/tile.cuh"

namespace hl::fused {

/// It calls `keep(slopes)` if the derivative cannot be had from the result.
template <class Activation, class Keep>
HL_DEVICE Tile activated(const Activation& activation, TileSums sums, Keep keep) {
  TileSums slopes;
  for (int i = 0; i < 8; ++i) {
    const float value = activation.value(sums[i]);
    slopes[i] = activation.derivative(sums[i], value);
    sums[i] = value;
  }
  if constexpr (!Activation::kDerivativeFromOutput) keep(slopes.rounded());
  return sums.rounded();
}

/// The delta before the activation, from that after it and those slopes, or else the result.
template <class Activation>
HL_DEVICE Tile back_through(const Activation& activation, const Tile& kept, TileSums delta) {
  const TileSums own = TileSums::widened(kept);
  for (int i = 0; i < 8; ++i)
    delta[i] *= Activation::kDerivativeFromOutput ? activation.derivative(own[i], own[i]) : own[i];
  return delta.rounded();
}

// The same two for a ReLU, which the hardware does on two elements at a time.

template <class Keep>
HL_DEVICE Tile activated(math::ReLU /*activation*/, TileSums sums, Keep /*keep*/) {
  Tile result;
  for (int i = 0; i < 4; ++i) result.at[i] = round_rectified_pair(sums[2 * i], sums[2 * i + 1]);
  return result;
}

HL_DEVICE Tile back_through(math::ReLU /*activation*/, const Tile& values, const TileSums& delta) {
  Tile result = delta.rounded();
  for (int i = 0; i < 4; ++i) result.at[i] &= positive_mask(values.at[i]);
  return result;
}

}  // namespace hl::fused
