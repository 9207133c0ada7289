// The weights phase, the second of the two kernels in a small batch's step.
//
// A block takes a patch of one layer's tiles. Its warps each multiply the saved deltas and inputs of part of
// the batch, straight from global memory into registers, and add their sums in a fixed order. Then one warp a
// tile applies the optimizer. No gradient reaches global memory unless the program keeps them, and nothing is
// atomic. A bias is the column whose input is always one. The last block counts the step.
#pragma once

#include "fused/common/update.cuh"

namespace hl::fused {

struct Patch {
  static constexpr int kHeight = kWeights.patch_rows;
  static constexpr int kWidth = kWeights.patch_columns;
  static constexpr int kTiles = kHeight * kWidth;
  static_assert(kTiles <= math::smaller(kWeights.warps, kTileWarps), "a warp updates one tile");

  LayerView layer;
  int saved_input, saved_delta;
  int row, column;  ///< Of its first tile.

  HL_DEVICE static Patch of_block() {
    Patch patch{};
    static_for<0, kMatrices>([&]<int kLayer>(Index<kLayer>) {
      constexpr int kFirst = kWeights.patches_below(kNetwork, kLayer);
      constexpr int kAcross = ceil_div(kNetwork.columns(kLayer), kWidth);
      constexpr int kInput = kLayer < kLayers ? kNetwork.saved_input(kLayer) : 1;  // A vector has none.
      constexpr int kDelta = kNetwork.saved_delta(kLayer);
      const int number = static_cast<int>(blockIdx.x) - kFirst;
      if (number >= 0)
        patch = {LayerView::of<kLayer>(), kInput, kDelta, number / kAcross * kHeight,
                 number % kAcross * kWidth};
    });
    return patch;
  }

  /// This warp's part of the gradient. Tiles past the matrix's edge repeat its last, and are never used.
  HL_DEVICE void multiply(const Arguments& arguments, TileSums (&sums)[kHeight][kWidth]) const {
    constexpr int kInFlight = kHeight + kWidth <= 4 ? 4 : 2;
    const auto saved = [&](int tile, int part) {
      return load_fresh(static_cast<const Tile*>(arguments.workspace) +
                        (i64{tile} * arguments.parts + part) * kWarp + lane());
    };
#pragma unroll 1
    for (int first = warp(); first < arguments.parts; first += kInFlight * kWeights.warps) {
      Tile deltas[kInFlight][kHeight]{};
      Tile inputs[kInFlight][kWidth]{};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int part = first + i * kWeights.warps;
        if (part >= arguments.parts) continue;
        for (int r = 0; r < kHeight; ++r)
          deltas[i][r] = saved(saved_delta + math::smaller(row + r, layer.output_tiles - 1), part);
        for (int c = 0; c < kWidth; ++c) {
          inputs[i][c] = column + c == 0
                             ? tile_of_ones()
                             : saved(saved_input + math::smaller(column + c, layer.columns - 1) - 1, part);
        }
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        for (int r = 0; r < kHeight; ++r) {
          for (int c = 0; c < kWidth; ++c) sums[r][c].add_product(deltas[i][r], inputs[i][c]);
        }
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(kWeights.warps* kWarp)
    fused_weights(const __grid_constant__ Launch launch, Rule rule, Schedule schedule) {
  __builtin_assume(threadIdx.x < kWeights.warps * kWarp);
  const auto [arguments, sits_out] = assignment_of(launch);
  if (sits_out) return;
  let_next_kernel_start();
  if (blockIdx.x + 1 == gridDim.x) {
    if (warp() == 0) record_pass(arguments, /*updates=*/!kKeepsGradients);
    return;
  }
  const Patch patch = Patch::of_block();
  const ParameterTile own(patch.layer, patch.row + warp() / Patch::kWidth,
                          patch.column + warp() % Patch::kWidth);
  TileSink<kKeepsGradients> update(arguments, rule, schedule, own, warp() < Patch::kTiles);
  wait_for_previous_kernel();

  const bool halted = load_fresh(&arguments.state->halted) != 0;
  TileSums sums[Patch::kHeight][Patch::kWidth]{};
  patch.multiply(arguments, sums);
  auto* of_warp = reinterpret_cast<StoredSums(*)[Patch::kTiles]>(shared_memory());
#pragma unroll
  for (int tile = 0; tile < Patch::kTiles; ++tile)
    of_warp[warp()][tile].store(sums[tile / Patch::kWidth][tile % Patch::kWidth]);
  __syncthreads();

  if (halted || !update.active()) return;
  TileSums gradient = of_warp[0][warp()].load();
#pragma unroll
  for (int other = 1; other < kWeights.warps; ++other) gradient.add(of_warp[other][warp()].load());
  update.apply(arguments, rule, gradient, weight_correction(arguments), /*with_transpose=*/true);
}

}  // namespace hl::fused
