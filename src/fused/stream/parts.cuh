// What the stream kernel holds: rows and weights in shared memory, and gradients in registers.
#pragma once

#include "fused/common/inputs.cuh"

namespace hl::fused {

constexpr int kStack = kStream.stack;

/// A warp's rows of one level.
template <int kLevel>
struct Values {
  static constexpr int kTiles = kNetwork.tiles(kLevel);
  Tile at[kTiles][kStack];
};

/// The block's rows in shared memory, laid out [feature tile][row tile].
template <int kBuffer>
HL_DEVICE SharedTile block_rows(int tile, int row_tile) {
  constexpr int kAt = kStream.buffer_at(kBuffer);
  return SharedTile(kAt + (tile * kStream.warps * kStack + row_tile) * kTileBytes);
}

/// The weights in shared memory. Column 0 holds the biases in fp32, as the sums that a lane starts from.
template <int kLayer>
HL_DEVICE SharedTile weight_tile(int row, int column) {
  constexpr int kStart = kNetwork.packed_start(kLayer);
  constexpr int kColumns = kNetwork.columns(kLayer);
  return SharedTile((kStart + row * kColumns + column) * kTileBytes);
}

template <int kLevel>
HL_DEVICE Tile& own_slopes(int tile, int level_in_stack) {
  constexpr int kAt = kStream.slopes_at(kLevel);
  return reinterpret_cast<Tile*>(
      shared_memory() + kAt)[((tile * kStream.warps + warp()) * kStack + level_in_stack) * kWarp + lane()];
}

template <int kLevel>
HL_DEVICE Tile own_values(int tile, int level_in_stack) {
  return block_rows<kLevel>(tile, warp() * kStack + level_in_stack).template load<Operand::First>();
}

/// The delta before a level's activation, from that after it.
template <int kLevel, class Activation>
HL_DEVICE Tile back_through(const Activation& activation, int tile, int level_in_stack, TileSums delta) {
  if constexpr (Activation::kDerivativeFromOutput) {
    const TileSums values = TileSums::widened(own_values<kLevel>(tile, level_in_stack));
    for (int i = 0; i < 8; ++i) delta[i] *= activation.derivative(values[i], values[i]);
  } else {
    const TileSums slopes = TileSums::widened(own_slopes<kLevel>(tile, level_in_stack));
    for (int i = 0; i < 8; ++i) delta[i] *= slopes[i];
  }
  return delta.rounded();
}

/// The same for a derivative that is 0 or 1, two elements an instruction.
template <int kLevel>
HL_DEVICE Tile back_through(math::ReLU /*activation*/, int tile, int level_in_stack, const TileSums& delta) {
  const Tile values = own_values<kLevel>(tile, level_in_stack);
  Tile result = delta.rounded();
  for (int i = 0; i < 4; ++i) result.at[i] &= positive_mask(values.at[i]);
  return result;
}

/// A warp's share of the gradients of layer kLayer and those after it.
template <int kLayer>
struct Gradients {
  static constexpr int kHeight = kStream.own_outputs(kLayer);
  static constexpr int kWidth = kStream.own_inputs(kLayer);
  static constexpr int kWarpsDown = kStream.warps_down(kLayer);
  static constexpr int kOutputTiles = kNetwork.tiles(kLayer + 1);
  static constexpr int kInputTiles = kNetwork.tiles(kLayer);

  TileSums weights[kHeight][kWidth];
  StripSums biases[kHeight];  ///< Stored only by the warps of column 0.
  Gradients<kLayer + 1> later;

  HL_DEVICE static int row() { return warp() % kWarpsDown * kHeight; }
  HL_DEVICE static int column() { return warp() / kWarpsDown * kWidth; }

  /// Adds the block's rows. Tiles past the matrix's edge repeat its last, and are never stored.
  HL_DEVICE void accumulate() {
    if (row() >= kOutputTiles || column() >= kInputTiles) return;
#pragma unroll 4
    for (int part = 0; part < kStream.warps * kStack; ++part) {
      Tile inputs[kWidth];
      for (int c = 0; c < kWidth; ++c)
        inputs[c] = block_rows<kLayer>(math::smaller(column() + c, kInputTiles - 1), part)
                        .template load_transposed<Operand::Second>();
#pragma unroll
      for (int r = 0; r < kHeight; ++r) {
        const Tile delta = block_rows<kLayer + 2>(math::smaller(row() + r, kOutputTiles - 1), part)
                               .template load_transposed<Operand::First>();
        for (int c = 0; c < kWidth; ++c) weights[r][c].add_product(delta, inputs[c]);
        biases[r].add_product(delta, {{kPairOfOnes, kPairOfOnes}});
      }
    }
  }

  /// Writes the block's sums in the order of the packed matrices.
  HL_DEVICE void store(StoredSums* block) const {
    constexpr int kStart = kNetwork.packed_start(kLayer);
#pragma unroll
    for (int r = 0; r < kHeight; ++r) {
      if (row() + r >= kOutputTiles) break;
      StoredSums* tiles = block + kStart + (row() + r) * (1 + kInputTiles);
      if (column() == 0) tiles[0].store({{biases[r], biases[r]}});
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        if (column() + c < kInputTiles) tiles[1 + column() + c].store(weights[r][c]);
      }
    }
    if constexpr (kLayer + 1 < kLayers) later.store(block);
  }
};

template <>
struct Gradients<kLayers> {};

/// A warp's next rows, on their way from the data set while it works on those before.
struct Incoming {
  static constexpr int kInputTiles = kNetwork.tiles(0);
  static_assert(kStack * kTile <= kWarp, "a lane looks up one row");

  i64 own_row;
  RawInputs raw[kInputTiles][kStack][2];

  HL_DEVICE void request(const Arguments& arguments, const Batch& batch, i64 first_row) {
    own_row = batch.source_row(first_row + lane() % (kStack * kTile));
#pragma unroll
    for (int i = 0; i < 2 * kStack; ++i) {
      const InputRows rows{source_row(i / 2, i % 2), first_row + kStripRows * i, batch.rows()};
      for (int tile = 0; tile < kInputTiles; ++tile) raw[tile][i / 2][i % 2].load(arguments, rows, tile);
    }
  }

  /// Of this lane's row in the top or bottom half of a tile.
  [[nodiscard]] HL_DEVICE i64 source_row(int level_in_stack, int half) const {
    return __shfl_sync(kAllLanes, own_row, level_in_stack * kTile + 8 * half + lane_row());
  }

  [[nodiscard]] HL_DEVICE Values<0> values(const Arguments& arguments) const {
    const auto as_it_is = [](float value, int /*i*/) { return value; };
    Values<0> result;
#pragma unroll
    for (int tile = 0; tile < kInputTiles; ++tile) {
      for (int s = 0; s < kStack; ++s) {
        const Strip top = rounded_quad(arguments, raw[tile][s][0], as_it_is);
        const Strip bottom = rounded_quad(arguments, raw[tile][s][1], as_it_is);
        result.at[tile][s] = {{top.at[0], bottom.at[0], top.at[1], bottom.at[1]}};
      }
    }
    return result;
  }
};

}  // namespace hl::fused
