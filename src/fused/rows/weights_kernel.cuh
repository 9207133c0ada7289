// The weights phase, the second of the two kernels in a small batch's step.
//
// A block takes a patch of one layer's tiles. Its warps each multiply the saved deltas and inputs of part of
// the batch, straight from global memory into registers, and add their sums in a fixed order. Then one warp a
// tile applies the optimizer. No gradient reaches global memory unless the program keeps them, and no sum is
// atomic. A bias is the column whose input is always one. The last block counts the step.
//
// Where the rows phase signals that it is done with the upper layers, the first blocks take those, and they
// learn while it goes on down.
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
  int signal;       ///< See RowsPlan::signal_after.
  int row, column;  ///< Of its first tile.

  HL_DEVICE static Patch of_block() {
    constexpr int kOfLayers = kWeights.patches_below(kNetwork, kLayers);
    const int block = static_cast<int>(blockIdx.x);
    const int place = kRows.signals != 0 && block < kOfLayers ? kOfLayers - 1 - block : block;
    Patch patch{};
    static_for<0, kMatrices>([&]<int kLayer>(Index<kLayer>) {
      constexpr bool kIsVector = kLayer >= kLayers;
      constexpr int kFirst = kWeights.patches_below(kNetwork, kLayer);
      constexpr int kAcross = ceil_div(kNetwork.columns(kLayer), kWidth);
      constexpr int kInput = kIsVector ? 1 : kNetwork.saved_input(kLayer);  // A vector has none.
      constexpr int kDelta = kNetwork.saved_delta(kLayer);
      constexpr int kSignal = kIsVector ? 0 : kRows.signal_after(kLayer);
      const int number = place - kFirst;
      if (number >= 0)
        patch = {LayerView::of<kLayer>(),  kInput, kDelta, kSignal, number / kAcross * kHeight,
                 number % kAcross * kWidth};
    });
    return patch;
  }

  /// All the blocks of the rows phase started before this one, so they will get there.
  HL_DEVICE void wait_for_rows(const Arguments& arguments) const {
    if (kRows.signals == 0 || signal == 0) return wait_for_previous_kernel();
    if (threadIdx.x == 0)
      wait_for_count(&arguments.state->signals[signal], (arguments.step + 1) * arguments.loss_count);
    __syncthreads();
  }
};

/// A warp's share of a patch's product: every so many tiles of rows. The next few are always on their way.
class WarpProduct {
 public:
  using Sums = TileSums[Patch::kHeight][Patch::kWidth];

  /// Tiles past the matrix's edge repeat its last, and are never used.
  HL_DEVICE WarpProduct(const Arguments& arguments, const Patch& patch)
      : left_(ceil_div(arguments.parts - uniform_warp(), kWeights.warps)), has_ones_(patch.column == 0) {
#pragma unroll
    for (int i = 0; i < kOperands; ++i) {
      const int tile = i < Patch::kHeight
                           ? patch.saved_delta + math::smaller(patch.row + i, patch.layer.output_tiles - 1)
                           : patch.saved_input +
                                 math::smaller(patch.column + i - Patch::kHeight, patch.layer.columns - 1) -
                                 1;
      next_[i] =
          static_cast<const Tile*>(arguments.workspace) + (i64{tile} * arguments.parts * kWarp + threadIdx.x);
      compute_now(next_[i]);
    }
  }

  HL_DEVICE void multiply(Sums& sums) {
#pragma unroll
    for (int turn = 0; turn < kInFlight; ++turn) {
      for (Tile& tile : tiles_[turn]) tile = tile_of_ones();
      request(turn, turn);
    }
#pragma unroll 1
    for (; left_ > 0; left_ -= kInFlight) {
#pragma unroll
      for (int turn = 0; turn < kInFlight && turn < left_; ++turn) {
        for (int r = 0; r < Patch::kHeight; ++r) {
          for (int c = 0; c < Patch::kWidth; ++c)
            sums[r][c].add_product(tiles_[turn][r], tiles_[turn][Patch::kHeight + c]);
        }
        request(turn, kInFlight + turn);
      }
      for (const Tile*& next : next_) next += kInFlight * kWeights.warps * kWarp;
    }
  }

 private:
  static constexpr int kOperands = Patch::kHeight + Patch::kWidth;  ///< The deltas, then the inputs.
  static constexpr int kInFlight = kOperands > 3 ? 3 : 4;           ///< More would not stay in the registers.

  HL_DEVICE void request(int turn, int ahead) {
#pragma unroll
    for (int i = 0; i < kOperands; ++i) {
      if (ahead < left_ && !(i == Patch::kHeight && has_ones_))
        tiles_[turn][i] = load_fresh(next_[i] + ahead * kWeights.warps * kWarp);
    }
  }

  int left_;
  bool has_ones_;
  const Tile* next_[kOperands];
  Tile tiles_[kInFlight][kOperands];
};

/// On a multiprocessor. A rule with more slots needs more registers.
constexpr int kWeightWarpsTogether = kSlots <= 2 ? 16 : 12;

extern "C" __global__ void __launch_bounds__(kWeights.warps* kWarp, kWeightWarpsTogether / kWeights.warps)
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
  TileSink<kKeepsGradients> update(arguments, own, warp() < Patch::kTiles);
  constexpr int kRatesAt = kWeights.rates_at();
  auto* rates = reinterpret_cast<math::Rates*>(shared_memory() + kRatesAt);
  constexpr int kLastGroup = kNetwork.last_group();
  if (!kKeepsGradients && warp() + 1 == kWeights.warps && lane() <= kLastGroup)
    rates[lane()] = rates_of(arguments, rule, schedule, lane());

  WarpProduct product(arguments, patch);
  patch.wait_for_rows(arguments);

  const bool halted = load_fresh(&arguments.state->halted) != 0;
  WarpProduct::Sums sums{};
  product.multiply(sums);
  auto* of_warp = reinterpret_cast<StoredSums(*)[Patch::kTiles]>(shared_memory());
#pragma unroll
  for (int tile = 0; tile < Patch::kTiles; ++tile)
    of_warp[warp()][tile].store(sums[tile / Patch::kWidth][tile % Patch::kWidth]);
  __syncthreads();

  if (halted || !update.active()) return;
  TileSums gradient = of_warp[0][warp()].load();
#pragma unroll
  for (int other = 1; other < kWeights.warps; ++other) gradient.add(of_warp[other][warp()].load());
  update.apply(arguments, rule, rates[own.group()], gradient, weight_correction(arguments),
               /*with_transpose=*/true);
}

}  // namespace hl::fused
