// A hidden level's activation in the stream kernel, on one of a warp's tiles.
#pragma once

#include "fused/stream/parts.cuh"

namespace hl::fused {

template <int kLevel>
HL_DEVICE Tile& own_slopes(int tile, int level_in_stack) {
  return SlopeRows<kLevel>::lane_room(own_row_tile(level_in_stack), tile);
}

template <int kLevel>
HL_DEVICE Tile own_values(const Values<kLevel>& made, int tile, int level_in_stack) {
  if constexpr (kStream.keeps_values) return made.at[tile][level_in_stack];
  return LevelRows<kLevel>::load(own_row_tile(level_in_stack), tile);
}

template <int kLevel, class Activation>
HL_DEVICE Tile activated(const Activation& activation, int tile, int level_in_stack, TileSums sums) {
  TileSums slopes;
  for (int i = 0; i < 8; ++i) {
    const float value = activation.value(sums[i]);
    slopes[i] = activation.derivative(sums[i], value);
    sums[i] = value;
  }
  if constexpr (kStream.trains && !Activation::kDerivativeFromOutput)
    own_slopes<kLevel>(tile, level_in_stack) = slopes.rounded();
  return sums.rounded();
}

/// The delta before the activation, from that after it.
template <int kLevel, class Activation>
HL_DEVICE Tile back_through(const Activation& activation, const Values<kLevel>& made, int tile,
                            int level_in_stack, TileSums delta) {
  if constexpr (Activation::kDerivativeFromOutput) {
    const TileSums values = TileSums::widened(own_values(made, tile, level_in_stack));
    for (int i = 0; i < 8; ++i) delta[i] *= activation.derivative(values[i], values[i]);
  } else {
    const TileSums slopes = TileSums::widened(own_slopes<kLevel>(tile, level_in_stack));
    for (int i = 0; i < 8; ++i) delta[i] *= slopes[i];
  }
  return delta.rounded();
}

// The same two for a ReLU, which the hardware does on two elements at a time.

template <int kLevel>
HL_DEVICE Tile activated(math::ReLU /*activation*/, int /*tile*/, int /*level_in_stack*/, TileSums sums) {
  Tile result;
  for (int i = 0; i < 4; ++i) result.at[i] = round_rectified_pair(sums[2 * i], sums[2 * i + 1]);
  return result;
}

template <int kLevel>
HL_DEVICE Tile back_through(math::ReLU /*activation*/, const Values<kLevel>& made, int tile,
                            int level_in_stack, const TileSums& delta) {
  const Tile values = own_values(made, tile, level_in_stack);
  Tile result = delta.rounded();
  for (int i = 0; i < 4; ++i) result.at[i] &= positive_mask(values.at[i]);
  return result;
}

}  // namespace hl::fused
