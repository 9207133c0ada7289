// A group's product for a layer's gradient. It reads both operands from shared memory, where eight columns
// of ones before the inputs give the bias's gradient.
#pragma once

#include "fused/common/warp_group.cuh"
#include "fused/stream/parts.cuh"

namespace hl::fused {

/// Queues the products over one group of carriers' rows, which start at that tile.
template <int kStrips>
HL_DEVICE void queue_over_rows(StripSums* sums, GroupOperand<true> a, GroupOperand<true> b, int first_row) {
#pragma unroll
  for (int i = 0; i < kGroupWarps * kStack; ++i)
    queue_product<kStrips>([sums](int strip) -> StripSums& { return sums[strip]; }, a, b, first_row + i);
}

/// The sums for 64 outputs and kWidth tiles of inputs. What lies past the matrix's edges is never stored.
template <int kLayer, int kWidth>
class GradientBand {
 public:
  HL_DEVICE void queue(GroupOperand<true> delta, GroupOperand<true> inputs, int first_row) {
    static_for<0, ceil_div(kStrips, kMostGroupStrips)>([&]<int kNumber>(Index<kNumber>) {
      constexpr int kFirst = kNumber * kMostGroupStrips;
      queue_over_rows<math::smaller(kStrips - kFirst, kMostGroupStrips)>(
          sums_ + kFirst, delta, inputs.from_quarter(kFirst - 1), first_row);
    });
  }

  /// Calls `body(number among the packed tiles, sums)` on this warp's tiles, of which the first is at that
  /// row and column.
  template <class Body>
  HL_DEVICE void for_each_tile(int row, int column, Body body) {
    constexpr int kFirstTile = kNetwork.packed_start(kLayer);
    constexpr int kInputTiles = kNetwork.tiles(kLayer);
    constexpr int kOutputTiles = kNetwork.tiles(kLayer + 1);
    hold(sums_);
    if (row >= kOutputTiles) return;
    const int bias = kFirstTile + row * (1 + kInputTiles);
    if (column == 0) body(bias, TileSums{{sums_[0], sums_[0]}});
#pragma unroll
    for (int c = 0; c < kWidth; ++c) {
      if (column + c < kInputTiles)
        body(bias + 1 + column + c, TileSums{{sums_[1 + 2 * c], sums_[2 + 2 * c]}});
    }
  }

 private:
  static constexpr int kStrips = 1 + 2 * kWidth;

  StripSums sums_[kStrips]{};
};

}  // namespace hl::fused
