// A group of learners' share of a layer's gradient, in the stream kernel.
#pragma once

#include "fused/stream/gradient_band.cuh"

namespace hl::fused {

/// Where the share lies, in tiles. What a group makes past the matrix's edge is never stored.
template <int kLayer>
struct GroupShare {
  static constexpr StreamPlan::Share kShare = kStream.share(kLayer);
  static constexpr int kHeight = kShare.height;
  static constexpr int kWidth = kShare.width;
  static constexpr int kGroupsDown = kShare.down;
  static constexpr int kFirstTile = kNetwork.packed_start(kLayer);
  static constexpr int kInputTiles = kNetwork.tiles(kLayer);

  HL_DEVICE static int group() {
    return kStream.learners == kGroupWarps ? 0 : (uniform_warp() - kStream.warps) / kGroupWarps;
  }
  HL_DEVICE static int row(int band) { return (group() % kGroupsDown * kHeight + band) * kGroupWarps; }
  HL_DEVICE static int own_row(int band) { return row(band) + warp() % kGroupWarps; }
  HL_DEVICE static int column() { return group() / kGroupsDown * kWidth; }
};

template <int kLayer, bool kFlipped>
class GroupGradientOf {
 public:
  HL_DEVICE void queue(int first_row) {
    const GroupOperand<true> inputs = LevelRows<kLayer>::columns_from(Share::column());
#pragma unroll
    for (int band = 0; band < Share::kHeight; ++band)
      bands_[band].queue(DeltaRows<kLayer + 1>::columns_from(Share::row(band)), inputs, first_row);
  }

  HL_DEVICE void store(StoredSums* block_sums) {
#pragma unroll
    for (int band = 0; band < Share::kHeight; ++band) {
      bands_[band].for_each_tile(Share::own_row(band), Share::column(),
                                 [&](int number, const TileSums& sums) { block_sums[number].store(sums); });
    }
  }

 private:
  using Share = GroupShare<kLayer>;

  GradientBand<kLayer, Share::kWidth> bands_[Share::kHeight];
};

/// The same as [inputs, outputs]. See StreamPlan::is_flipped.
template <int kLayer>
class GroupGradientOf<kLayer, true> {
 public:
  HL_DEVICE void queue(int first_row) {
    const GroupOperand<true> delta = DeltaRows<kLayer + 1>::columns_from(0);
#pragma unroll
    for (int band = 0; band < Share::kHeight; ++band)
      queue_over_rows<kStrips>(weights_[band], LevelRows<kLayer>::columns_from(Share::row(band)), delta,
                               first_row);
    queue_over_rows<kStrips>(biases_, LevelRows<kLayer>::columns_from(0).from_quarter(-1), delta, first_row);
  }

  HL_DEVICE void store(StoredSums* block_sums) {
    hold(weights_);
    hold(biases_);
    const auto store_tile = [&](int column, const StripSums(&sums)[kStrips]) {
      StoredSums& tile = block_sums[Share::kFirstTile + column];
#pragma unroll
      for (int i = 0; i < 8; ++i)
        tile.element(TileSums::column(i), TileSums::row(i)) = i < 4 * kStrips ? sums[i / 4].at[i % 4] : 0.0F;
    };
    if (warp() == kStream.warps) store_tile(0, biases_);
    const bool is_twin = Share::column() > 0;
#pragma unroll
    for (int band = 0; band < Share::kHeight; ++band) {
      const int input_tile = Share::own_row(band);
      if (!is_twin && input_tile < Share::kInputTiles) store_tile(1 + input_tile, weights_[band]);
    }
  }

 private:
  using Share = GroupShare<kLayer>;
  static constexpr int kStrips = ceil_div(kOutputs, 8);

  StripSums weights_[Share::kHeight][kStrips]{};
  StripSums biases_[kStrips]{};
};

template <int kLayer>
struct GroupGradient : GroupGradientOf<kLayer, kStream.is_flipped(kLayer)> {};

}  // namespace hl::fused
