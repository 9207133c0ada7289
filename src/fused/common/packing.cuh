// How a tile lies in the packed bf16 copy of the weights. The program defines kPacksForGroups: whether that
// copy is for the products of groups of warps, which take it as it is, or for a warp's registers.
#pragma once

#include "fused/common/tile.cuh"

namespace hl::fused {

struct PackedPlace {
  int number;           ///< Among all the tiles.
  int column, columns;  ///< In its matrix.

  /// For groups, each matrix is a RowMajorMatrix. Otherwise each lane's share of a tile is in one piece.
  HL_DEVICE void store(void* packed, const Tile& tile) const {
    Tile* const first = static_cast<Tile*>(packed) + i64{number} * kWarp;
    if constexpr (kPacksForGroups) {
      u32* const words = reinterpret_cast<u32*>(first) + (lane() - 2 * column * kWarp);
      for (int i = 0; i < 4; ++i) words[(i % 2 * 2 * columns + i / 2) * kWarp] = tile.at[i];
    } else {
      first[lane()] = tile;
    }
  }
};

/// A tile whose rows each add up to their fp32 bias, in three terms. A product with ones then adds the
/// biases.
HL_DEVICE Tile terms_of_biases(const Tile& packed) {
  Tile terms{};
  for (int half = 0; half < 2; ++half) {
    const float bias = __uint_as_float(packed.at[half]);
    const float high = second_of(packed.at[half]);
    const float rest = math::is_finite(bias) ? bias - high : 0.0F;
    const float middle = second_of(__float_as_uint(rest));
    terms.at[half] = lane() % 4 == 0   ? round_pair(high, middle)
                     : lane() % 4 == 1 ? round_pair(rest - middle, 0.0F)
                                       : 0;
  }
  return terms;
}

}  // namespace hl::fused
