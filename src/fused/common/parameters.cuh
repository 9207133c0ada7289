// One tile of a layer's parameters in a warp's registers: read from the model's fp32 buffers, and written
// back both there and to the packed bf16 copy that the products read.
#pragma once

#include "fused/common/batch.cuh"
#include "fused/common/packing.cuh"

namespace hl::fused {

constexpr int kMatrices = kNetwork.matrices();
constexpr bool kHasOneGroup = kNetwork.has_one_group();

/// A matrix's constants, for code that learns its matrix from the block's number.
struct LayerView {
  int layer;
  int inputs, outputs;
  int output_tiles, columns;
  i64 weight_offset, bias_offset;
  int packed_start, transposed_start;
  bool permuted;  ///< See feature_at.
  int weight_group, bias_group;
  bool inputs_first;

  template <int kMatrix>
  HL_DEVICE static LayerView of() {
    constexpr int kLayer = kMatrix < kLayers ? kMatrix : 0;
    constexpr int kLevel = kNetwork.level_of(kMatrix);
    constexpr LayerView kView{kMatrix,
                              kNetwork.widths[kLayer],
                              kNetwork.widths[kLevel],
                              kNetwork.tiles(kLevel),
                              kNetwork.columns(kMatrix),
                              kNetwork.weight_offset[kLayer],
                              kNetwork.bias_offset[kMatrix],
                              kNetwork.packed_start(kMatrix),
                              kNetwork.transposed_start(kLayer),
                              kLevel != kLayers,
                              kNetwork.weight_group[kLayer],
                              kNetwork.bias_group[kMatrix],
                              (kNetwork.inputs_first >> kLayer) % 2 == 1};
    return kView;
  }
};

constexpr bool kHasInputsFirst = kNetwork.inputs_first != 0;

/// Whether every row of weights is a whole number of float4s.
constexpr bool kAllQuads = [] {
  for (int layer = 0; layer < kLayers; ++layer) {
    if (kNetwork.widths[layer] % 4 != 0) return false;
  }
  return !kHasInputsFirst;
}();

/// A tile of the packed matrix, of which a lane holds four neighbouring weights in each of two rows. Column 0
/// is the bias: there a lane's first element of a row stands for it. Whole warps call its functions.
class ParameterTile {
 public:
  HL_DEVICE ParameterTile(const LayerView& layer, int row, int column)
      : exists_(row < layer.output_tiles && column < layer.columns),
        bias_(column == 0),
        group_(bias_ ? layer.bias_group : layer.weight_group),
        permuted_(layer.permuted),
        packed_{layer.packed_start + row * layer.columns + column, column, layer.columns},
        transposed_{layer.layer < kFirstTransposed || bias_
                        ? -1
                        : layer.transposed_start + (column - 1) * layer.output_tiles + row,
                    row, layer.output_tiles},
        rows_(bias_ && layer.bias_offset < 0 ? 0 : layer.outputs - row * kTile),
        columns_(bias_ ? 1 : layer.inputs - (column - 1) * kTile),
        inputs_first_(kHasInputsFirst && !bias_ && layer.inputs_first),
        stride_(bias_ || inputs_first_ ? 1 : layer.inputs),
        column_stride_(inputs_first_ ? layer.outputs : 1),
        corner_(
            (bias_ ? layer.bias_offset : layer.weight_offset + i64{(column - 1) * kTile} * column_stride_) +
            i64{row * kTile} * stride_) {
    for (int half = 0; half < 2; ++half) {
      const int own_row = row_at(lane_row() + 8 * half);
      const int own_column = bias_ ? 0 : feature_at(lane_column());
      offset_[half] = corner_ + (own_row * stride_ + own_column);
      count_[half] = own_row < rows_ ? columns_ - own_column : 0;
      compute_now(offset_[half]);
      compute_now(count_[half]);
    }
  }

  /// The tile with this number, counted through all the packed matrices.
  HL_DEVICE static ParameterTile at(u32 number) {
    LayerView layer{};
    static_for<0, kMatrices>([&]<int kLayer>(Index<kLayer>) {
      if (number >= LayerView::of<kLayer>().packed_start) layer = LayerView::of<kLayer>();
    });
    number -= layer.packed_start;
    return {layer, static_cast<int>(number / layer.columns), static_cast<int>(number % layer.columns)};
  }

  [[nodiscard]] HL_DEVICE bool exists() const { return exists_; }
  [[nodiscard]] HL_DEVICE bool learns() const { return exists_ && group_ >= 0; }
  [[nodiscard]] HL_DEVICE int group() const { return kHasOneGroup ? 0 : group_; }
  [[nodiscard]] HL_DEVICE int number() const { return packed_.number; }

  /// From the flat weights or one slot of the optimizer. Padding reads as zero.
  [[nodiscard]] HL_DEVICE TileSums load(const float* flat) const {
    StripSums quads[2]{};
    if (is_unaligned()) {
      float singles[8]{};
      for_each_single([&](int i, i64 offset) { singles[i] = load_fresh(flat + offset); });
      for (int i = 0; i < 8; ++i) staging()[i * kWarp + lane()] = singles[i];
      __syncwarp();
      for (int half = 0; half < 2; ++half) quads[half] = staged_quad(half);
      __syncwarp();
    } else {
      for (int half = 0; half < 2; ++half) {
        const float* from = flat + offset_[half];
        if (count_[half] > 0 && bias_) quads[half].at[0] = load_fresh(from);
        if (count_[half] > 0 && !bias_)
          quads[half] = math::bit_cast<StripSums>(load_fresh(reinterpret_cast<const float4*>(from)));
      }
    }
    TileSums values;
    for (int i = 0; i < 8; ++i) values[element(i / 4, i % 4)] = quads[i / 4].at[i % 4];
    return values;
  }

  HL_DEVICE void store(float* flat, const TileSums& values) const {
    StripSums quads[2];
    for (int i = 0; i < 8; ++i) quads[i / 4].at[i % 4] = values[element(i / 4, i % 4)];
    if (is_unaligned()) {
      for (int half = 0; half < 2; ++half) staged_quad(half) = quads[half];
      __syncwarp();
      for_each_single([&](int i, i64 offset) { flat[offset] = staging()[i * kWarp + lane()]; });
      __syncwarp();
      return;
    }
    for (int half = 0; half < 2; ++half) {
      float* to = flat + offset_[half];
      if (count_[half] > 0 && bias_ && lane_column() == 0) *to = quads[half].at[0];
      if (count_[half] > 0 && !bias_) *reinterpret_cast<StripSums*>(to) = quads[half];
    }
  }

  /// Of the elements that `store` writes. Every lane gets it.
  [[nodiscard]] HL_DEVICE float squared_length(const TileSums& values) const {
    float sum = 0.0F;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const bool counts = i % 4 < count_[i / 4] && (!bias_ || lane_column() == 0);
      sum += counts ? math::checked_square(values[element(i / 4, i % 4)]) : 0.0F;
    }
    return sum_across_lanes<1, kWarp>(sum);
  }

  /// A bias stays fp32: a lane's first two words hold those of its two rows. Groups get its terms instead.
  HL_DEVICE void pack(void* packed, TileSums weights, bool with_transpose) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < 4; ++i)
        weights[element(half, i)] = i < count_[half] ? weights[element(half, i)] : 0.0F;
    }
    Tile tile = weights.rounded();
    for (int half = 0; half < 2; ++half)
      tile.at[half] = bias_ ? __float_as_uint(weights[element(half, 0)]) : tile.at[half];
    packed_.store(packed, kPacksForGroups && bias_ ? terms_of_biases(tile) : tile);
    if (with_transpose && transposed_.number >= 0) transposed_.store(packed, transposed(tile));
  }

 private:
  HL_DEVICE static int element(int half, int i) { return 2 * half + i % 2 + 4 * (i / 2); }
  [[nodiscard]] HL_DEVICE int row_at(int position) const {
    return permuted_ ? feature_at(position) : position;
  }

  // Rows that are not whole float4s move a float at a time. Neighbouring lanes then take neighbouring floats,
  // which touches a quarter as many sectors of memory, and trade them through shared memory.

  [[nodiscard]] HL_DEVICE bool is_unaligned() const { return !kAllQuads && !bias_ && stride_ % 4 != 0; }
  HL_DEVICE static float* staging() {
    __shared__ StoredSums tiles[kTileWarps];
    return reinterpret_cast<float*>(&tiles[warp() % kTileWarps]);
  }
  HL_DEVICE static StripSums& staged_quad(int half) {
    return reinterpret_cast<StripSums*>(staging())[half * kWarp + lane()];
  }
  template <class Body>
  HL_DEVICE void for_each_single(Body body) const {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int row = row_at(2 * i) + lane() / kTile;
      if (row < rows_ && lane() % kTile < columns_)
        body(i, corner_ + (row * stride_ + lane() % kTile * column_stride_));
    }
  }

  bool exists_;
  bool bias_;
  int group_;  ///< Negative if it is frozen.
  bool permuted_;
  PackedPlace packed_;
  PackedPlace transposed_;  ///< Its number is negative for none.
  int rows_;                ///< From the tile's corner to the matrix's edges.
  int columns_;
  bool inputs_first_;
  int stride_;  ///< These four are in the flat buffer.
  int column_stride_;
  i64 corner_;
  i64 offset_[2]{};  ///< Of this lane's first element in each of its rows.
  int count_[2]{};   ///< Its elements from this one on are padding.
};

}  // namespace hl::fused
