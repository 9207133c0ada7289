// What the stream kernel holds: weights and a block's rows in shared memory, and a warp's rows in registers.
#pragma once

#include "fused/common/batch.cuh"
#include "fused/common/shared_matrix.cuh"

namespace hl::fused {

constexpr int kStack = kStream.stack;
constexpr int kBlockWarps = kStream.all_warps();
constexpr int kRowTiles = kStream.warps * kStack;

/// A warp's rows of one level.
template <int kLevel>
struct Values {
  static constexpr int kTiles = kNetwork.tiles(kLevel);
  Tile at[kTiles][kStack];

  HL_DEVICE void set(int tile, int level_in_stack, const Tile& values) { at[tile][level_in_stack] = values; }
  [[nodiscard]] HL_DEVICE Values values() const { return *this; }

  /// A tile of them as a layer's inputs, where the first is for the biases.
  [[nodiscard]] HL_DEVICE Tile after_ones(int column, int level_in_stack) const {
    return column == 0 ? tile_of_ones() : at[column - 1][level_in_stack];
  }
};

/// The block takes the batch's rows from `first` on, then those a `stride` further, and so on until `end`.
struct Turns {
  i64 first, stride, end;

  [[nodiscard]] HL_DEVICE bool exists(i64 first_row) const { return first_row < end; }
};

/// One for each layer from kLayer on.
template <template <int> class Item, int kLayer>
struct PerLayer {
  Item<kLayer> own;
  PerLayer<Item, kLayer + 1> later;

  template <int kWanted>
  HL_DEVICE Item<kWanted>& at() {
    if constexpr (kWanted == kLayer) {
      return own;
    } else {
      return later.template at<kWanted>();
    }
  }
  template <class Body>
  HL_DEVICE void for_each(Body body) {
    static_for<kLayer, kLayers>([&]<int kOwn>(Index<kOwn>) { body(at<kOwn>()); });
  }
};

template <template <int> class Item>
struct PerLayer<Item, kLayers> {};

// The block's rows of a level, of its delta, and of the slopes of its activation.

template <int kLevel>
using LevelRows = ColumnMajorMatrix<kStream.values_at(kLevel), kRowTiles>;
template <int kLevel>
using DeltaRows = ColumnMajorMatrix<kStream.delta_at(kLevel), kRowTiles>;
template <int kLevel>
using SlopeRows = ColumnMajorMatrix<kStream.slopes_at(kLevel), kRowTiles>;

HL_DEVICE int own_row_tile(int level_in_stack) { return warp() * kStack + level_in_stack; }

template <class Rows, int kLevel>
HL_DEVICE void share(const Values<kLevel>& values) {
#pragma unroll
  for (int tile = 0; tile < Values<kLevel>::kTiles; ++tile) {
    for (int s = 0; s < kStack; ++s) Rows::store(own_row_tile(s), tile, values.at[tile][s]);
  }
}

/// A layer's packed matrix. Column 0 has the biases.
template <int kLayer>
using Parameters = RowMajorMatrix<kNetwork.packed_start(kLayer) * kTileBytes, kNetwork.columns(kLayer)>;

/// Whether the way back needs a hidden level's slopes, in place of its values.
template <int kLevel>
constexpr bool kNeedsSlopes = kLevel > 0 && kNetwork.ops[math::larger(kLevel - 1, 0)].needs > 0;

/// The part of the Products that is common to those that keep the levels in shared memory.
struct SharedLevels {
  template <int kLayer>
  HL_DEVICE static Values<kLayer + 1> room_for_outputs() {
    return {};
  }
  template <int kLayer>
  HL_DEVICE static Values<kLayer> room_for_delta() {
    return {};
  }

  template <int kLevel>
  HL_DEVICE static void keep_slopes(int tile, int level_in_stack, const Tile& slopes) {
    SlopeRows<kLevel>::lane_room(own_row_tile(level_in_stack), tile) = slopes;
  }

  /// Turns the epilogue of `backward` into that of a product.
  template <int kLevel, class Epilogue>
  HL_DEVICE static auto recalling(const Values<kLevel>& made, Epilogue epilogue) {
    return [&made, epilogue](int tile, int s, const TileSums& sums) {
      if constexpr (kNeedsSlopes<kLevel>) {
        epilogue(tile, s, sums, Tile{SlopeRows<kLevel>::lane_room(own_row_tile(s), tile)});
      } else if constexpr (kLevel > 0 && !kStream.keeps_values) {
        epilogue(tile, s, sums, LevelRows<kLevel>::load(own_row_tile(s), tile));
      } else {
        epilogue(tile, s, sums, made.at[tile][s]);
      }
    };
  }
};

/// Where a block leaves its part of the gradient.
HL_DEVICE StoredSums* sums_of_part(const Arguments& arguments, u32 part) {
  constexpr i64 kMatrixTiles = kNetwork.matrix_tiles();
  return static_cast<StoredSums*>(arguments.workspace) + part * kMatrixTiles;
}

}  // namespace hl::fused
