// The kernel that follows by_chunks.cuh. It multiplies the saved deltas and levels, as GradientPlan divides
// them. A large batch comes in slabs, so that less is saved at a time, and each slab adds to the parts of the
// one before.
#pragma once

#include "fused/stream/gradient_band.cuh"
#include "fused/stream/ring.cuh"

namespace hl::fused {

constexpr GradientPlan kGradient{kNetwork};

/// A block's work on a layer's patch with that number.
template <int kLayer>
class GradientPatch {
 public:
  HL_DEVICE GradientPatch(const Arguments& arguments, int number, u32 part)
      : arguments_(arguments),
        row_(number / kAcross * GradientPlan::kWarps),
        column_(number % kAcross * kWidth),
        part_(part) {}

  HL_DEVICE void run() {
    BandRing::create();
    for (u32 slot = 0; slot < BandRing::kSlots && threadIdx.x < (kInputsAt - kOnesAt) / sizeof(Tile); ++slot)
      reinterpret_cast<Tile*>(shared_memory() + kRingAt + BandRing::offset(slot) + kOnesAt)[threadIdx.x] =
          tile_of_ones();
    publish_stores();
    __syncthreads();
    wait_for_previous_kernel();

    const i64 rows = math::smaller(arguments_.slab_end, Batch(arguments_).rows()) - arguments_.slab_first;
    bands_ = static_cast<int>(ceil_div<i64>(rows, GradientPlan::kBandRows));
#pragma unroll 1
    for (u32 number = 0; number + 1 < BandRing::kSlots; ++number) request(number);
    GradientBand<kLayer, kWidth> sums;
    const GroupOperand<true> delta = Slot<0>::columns_from(uniform_warp() / kGroupWarps * kGroupWarps);
#pragma unroll 1
    for (u32 number = 0; band_of(number) >= 0; ++number) {
      const u32 offset = BandRing::offset(number);
      BandRing::wait_for(number);
      open_batch();
      sums.queue(delta.moved(offset), Slot<kInputsAt>::columns_from(0).moved(offset), 0);
      close_batch();
      wait_for_batches<0>();
      BandRing::release(number);
      request(number + BandRing::kSlots - 1);
    }

    StoredSums* const tiles = sums_of_part(arguments_, part_);
    sums.for_each_tile(row_ + warp(), column_, [&](int number, TileSums own) {
      if (arguments_.slab_first == 0) return tiles[number].store(own);
      // Unlike a load, this does not wait. Nothing else adds here, so the order is still fixed.
      for (int h = 0; h < 2; ++h)
        atomicAdd(&tiles[number].half[h][lane()], math::bit_cast<float4>(own.half[h]));
    });
  }

 private:
  using BandRing = Ring<GradientPlan::kSlotBytes, GradientPlan::kWarps, /*kCopies=*/2>;
  template <u32 kAt>
  using Slot = ColumnMajorMatrix<kRingAt + kAt, kGroupWarps>;
  static constexpr int kInputTiles = kNetwork.tiles(kLayer);
  static constexpr int kAcross = kGradient.across(kLayer);
  static constexpr int kWidth = ceil_div(kInputTiles, kAcross);
  static constexpr u32 kOnesAt = GradientPlan::kOnesAt;
  static constexpr u32 kInputsAt = GradientPlan::kInputsAt;

  /// The last come first, since L2 still has them. Negative if there are no more.
  [[nodiscard]] HL_DEVICE int band_of(u32 number) const {
    return bands_ - 1 - static_cast<int>(part_ + number * arguments_.parts);
  }

  HL_DEVICE void request(u32 number) const {
    constexpr int kLevel = kNetwork.saved_input(kLayer);
    constexpr int kDelta = kNetwork.saved_delta(kLayer);
    constexpr int kOutputTiles = kNetwork.tiles(kLayer + 1);
    constexpr i64 kBandBytes = kGradient.band_bytes();
    constexpr int kBytes = GradientPlan::kBandTileBytes;
    if (uniform_warp() != 0 || band_of(number) < 0) return;
    const char* band = static_cast<const char*>(arguments_.spill) + band_of(number) * kBandBytes;
    BandRing::fill(number, 0, band + (kDelta + row_) * kBytes,
                   math::smaller(kOutputTiles - row_, GradientPlan::kWarps) * kBytes);
    BandRing::fill(number, kInputsAt, band + (kLevel + column_) * kBytes,
                   math::smaller(kInputTiles - column_, kWidth) * kBytes);
  }

  const Arguments& arguments_;
  int row_, column_;  ///< Of the patch's first tile.
  u32 part_;
  int bands_ = 0;  ///< In the slab.
};

extern "C" __global__ void __launch_bounds__(GradientPlan::kWarps* kWarp, 1)
    fused_stream_gradient(const __grid_constant__ Arguments arguments) {
  constexpr u32 kPatches = kGradient.patches();
  let_next_kernel_start();
  const auto patch = static_cast<int>(blockIdx.x % kPatches);
  static_for<0, kLayers>([&]<int kLayer>(Index<kLayer>) {
    constexpr int kFirst = kGradient.patches_below(kLayer);
    constexpr int kEnd = kGradient.patches_below(kLayer + 1);
    if (patch >= kFirst && patch < kEnd)
      GradientPatch<kLayer>(arguments, patch - kFirst, blockIdx.x / kPatches).run();
  });
}

}  // namespace hl::fused
