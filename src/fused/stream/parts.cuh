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
};

/// The block takes the batch's rows from `first` on, then those a `stride` further, and so on.
struct Turns {
  i64 first, stride, rows;

  [[nodiscard]] HL_DEVICE bool exists(i64 first_row) const { return first_row < rows; }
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

/// Calls `body(matrix, row, column, number among the packed tiles)` on this warp's share of the parameters.
template <class Body>
HL_DEVICE void for_own_parameters(Body body) {
  static_for<0, kLayers>([&]<int kLayer>(Index<kLayer>) {
    constexpr int kColumns = kNetwork.columns(kLayer);
    constexpr int kStart = kNetwork.packed_start(kLayer);
    constexpr int kCount = kNetwork.packed_start(kLayer + 1) - kStart;
#pragma unroll 1
    for (int tile = warp(); tile < kCount; tile += kBlockWarps)
      body(Parameters<kLayer>{}, tile / kColumns, tile % kColumns, kStart + tile);
  });
}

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

/// The whole block calls this, and a barrier must follow. Without groups, the biases stay as they were
/// packed.
HL_DEVICE void load_parameters(const Tile* packed) {
  for_own_parameters([&](auto matrix, int row, int column, int number) {
    start_copy(&matrix.lane_room(row, column), packed + number * kWarp + lane());
  });
  close_copy_group();
  wait_for_copies<0>();
  for_own_parameters([](auto matrix, int row, int column, int /*number*/) {
    const Tile words = matrix.lane_room(row, column);
    __syncwarp();
    if (column > 0 || kStream.by_groups)
      matrix.store(row, column, column > 0 ? words : terms_of_biases(words));
  });
}

}  // namespace hl::fused
