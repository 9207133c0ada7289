// A group of learners' share of a layer's gradient, in the stream kernel. Its products read both operands
// from shared memory, where eight columns of ones before the inputs give the bias's gradient.
#pragma once

#include "fused/common/warp_group.cuh"
#include "fused/stream/parts.cuh"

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

/// Queues the products over one group of carriers' rows, which start at that tile.
template <int kStrips>
HL_DEVICE void queue_over_rows(StripSums* sums, GroupOperand<true> a, GroupOperand<true> b, int first_row) {
#pragma unroll
  for (int i = 0; i < kGroupWarps * kStack; ++i)
    queue_product<kStrips>([sums](int strip) -> StripSums& { return sums[strip]; }, a, b, first_row + i);
}

template <int kLayer, bool kFlipped>
class GroupGradientOf {
 public:
  HL_DEVICE void queue(int first_row) {
    const GroupOperand<true> inputs = LevelRows<kLayer>::columns_from(Share::column()).from_quarter(-1);
#pragma unroll
    for (int band = 0; band < Share::kHeight; ++band) {
      const GroupOperand<true> delta = DeltaRows<kLayer + 1>::columns_from(Share::row(band));
      static_for<0, ceil_div(kStrips, kMostGroupStrips)>([&]<int kNumber>(Index<kNumber>) {
        constexpr int kFirst = kNumber * kMostGroupStrips;
        queue_over_rows<math::smaller(kStrips - kFirst, kMostGroupStrips)>(
            sums_[band] + kFirst, delta, inputs.from_quarter(kFirst), first_row);
      });
    }
  }

  HL_DEVICE void store(StoredSums* block_sums) {
    constexpr int kOutputTiles = kNetwork.tiles(kLayer + 1);
    hold(sums_);
    const int column = Share::column();
#pragma unroll
    for (int band = 0; band < Share::kHeight; ++band) {
      const int row = Share::own_row(band);
      if (row >= kOutputTiles) continue;
      StoredSums* tiles = block_sums + Share::kFirstTile + row * (1 + Share::kInputTiles);
      const StripSums* own = sums_[band];
      if (column == 0) tiles[0].store({{own[0], own[0]}});
#pragma unroll
      for (int c = 0; c < Share::kWidth; ++c) {
        if (column + c < Share::kInputTiles) tiles[1 + column + c].store({{own[1 + 2 * c], own[2 + 2 * c]}});
      }
    }
  }

 private:
  using Share = GroupShare<kLayer>;
  static constexpr int kStrips = 1 + 2 * Share::kWidth;

  StripSums sums_[Share::kHeight][kStrips]{};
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
