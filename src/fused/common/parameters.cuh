// One tile of a layer's parameters in a warp's registers: read from the model's fp32 buffers, and written
// back both there and to the packed bf16 copy that the products read.
#pragma once

#include "fused/common/batch.cuh"
#include "fused/common/packing.cuh"

namespace hl::fused {

constexpr int kMatrices = kNetwork.matrices();
constexpr bool kHasOneGroup = kNetwork.last_group() == 0;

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
        is_unaligned_(!kAllQuads && !bias_ &&
                      (layer.inputs % 4 != 0 || (kHasInputsFirst && layer.inputs_first))) {
    const bool inputs_first = kHasInputsFirst && !bias_ && layer.inputs_first;
    const int rows = bias_ && layer.bias_offset < 0 ? 0 : layer.outputs - row * kTile;
    const int columns = bias_ ? 1 : layer.inputs - (column - 1) * kTile;
    const int stride = bias_ || inputs_first ? 1 : layer.inputs;
    const int column_stride = inputs_first ? layer.outputs : 1;
    const i64 corner =
        (bias_ ? layer.bias_offset : layer.weight_offset + i64{(column - 1) * kTile} * column_stride) +
        i64{row * kTile} * stride;
    const int first_column = bias_ ? 0 : feature_at(lane_column());
    for (int half = 0; half < 2; ++half) {
      count_[half] = own_row(half) < rows ? columns - first_column : 0;
      compute_now(count_[half]);
    }
    if (is_unaligned_) {
      offset_ = corner + (lane() / kTile * stride + lane() % kTile * column_stride);
      step_ = 2 * stride;
      singles_ = lane() % kTile < columns ? (rows + 1 - lane() / kTile) / 2 : 0;
    } else {
      offset_ = corner + (own_row(0) * stride + first_column);
      step_ = (own_row(1) - own_row(0)) * stride;
    }
    compute_now(offset_);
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

  // Unarranged elements are in the order in which lanes fetch them. That serves for elementwise work, and
  // such a load does not wait for its data.

  /// From the flat weights or one slot of the optimizer. Padding reads as zero.
  [[nodiscard]] HL_DEVICE TileSums load_unarranged(const float* flat) const {
    TileSums values{};
    if (is_unaligned_) {
      for_each_single(flat, [&](int i, const float* at) { values[i] = load_fresh(at); });
      return values;
    }
    for (int half = 0; half < 2; ++half) {
      const float* from = flat + offset_ + half * step_;
      StripSums& quad = values.half[half];
      if (count_[half] > 0 && bias_) quad.at[0] = load_fresh(from);
      if (count_[half] > 0 && !bias_)
        quad = math::bit_cast<StripSums>(load_fresh(reinterpret_cast<const float4*>(from)));
    }
    return values;
  }

  HL_DEVICE void store_unarranged(float* flat, const TileSums& values) const {
    if (is_unaligned_) return for_each_single(flat, [&](int i, float* at) { *at = values[i]; });
    for (int half = 0; half < 2; ++half) {
      float* to = flat + offset_ + half * step_;
      if (count_[half] > 0 && bias_ && lane_column() == 0) *to = values.half[half].at[0];
      if (count_[half] > 0 && !bias_) *reinterpret_cast<StripSums*>(to) = values.half[half];
    }
  }

  /// From that order to a product's.
  [[nodiscard]] HL_DEVICE TileSums arranged(TileSums fetched) const {
    if (is_unaligned_) {
      for (int i = 0; i < 8; ++i) staging()[i * kWarp + lane()] = fetched[i];
      __syncwarp();
      for (int half = 0; half < 2; ++half) fetched.half[half] = staged_quad(half);
      __syncwarp();
    }
    TileSums values;
    for (int i = 0; i < 8; ++i) values[element(i / 4, i % 4)] = fetched[i];
    return values;
  }

  /// And back.
  [[nodiscard]] HL_DEVICE TileSums unarranged(const TileSums& values) const {
    TileSums fetched;
    for (int i = 0; i < 8; ++i) fetched[i] = values[element(i / 4, i % 4)];
    if (is_unaligned_) {
      for (int half = 0; half < 2; ++half) staged_quad(half) = fetched.half[half];
      __syncwarp();
      for (int i = 0; i < 8; ++i) fetched[i] = staging()[i * kWarp + lane()];
      __syncwarp();
    }
    return fetched;
  }

  [[nodiscard]] HL_DEVICE TileSums load(const float* flat) const { return arranged(load_unarranged(flat)); }
  HL_DEVICE void store(float* flat, const TileSums& values) const {
    store_unarranged(flat, unarranged(values));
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
  /// The row of the tile that a lane's top or bottom quad lies in.
  [[nodiscard]] HL_DEVICE int own_row(int half) const {
    return permuted_ ? feature_at(lane_row()) + feature_at(8 * half) : lane_row() + 8 * half;
  }

  // Rows that are not whole float4s move a float at a time. Neighbouring lanes then take neighbouring floats,
  // which touches a quarter as many sectors of memory, and trade them through shared memory.

  HL_DEVICE static float* staging() {
    __shared__ StoredSums tiles[kTileWarps];
    return reinterpret_cast<float*>(&tiles[warp() % kTileWarps]);
  }
  [[nodiscard]] HL_DEVICE StripSums& staged_quad(int half) const {
    return reinterpret_cast<StripSums*>(staging())[own_row(half) * 4 + lane() % 4];
  }
  template <class Float, class Body>
  HL_DEVICE void for_each_single(Float* flat, Body body) const {
    Float* at = flat + offset_;
#pragma unroll
    for (int i = 0; i < 8; ++i, at += step_) {
      compute_now(at);
      if (i < singles_) body(i, at);
    }
  }

  bool exists_;
  bool bias_;
  int group_;  ///< Negative if it is frozen.
  bool permuted_;
  PackedPlace packed_;
  PackedPlace transposed_;  ///< Its number is negative for none.
  bool is_unaligned_;
  int count_[2]{};  ///< A lane's elements of each of its rows, from this one on, are padding.
  i64 offset_ = 0;  ///< Of the first quad or single float that it fetches from a flat buffer.
  int step_ = 0;    ///< From there to its next.
  int singles_ = 0;
};

}  // namespace hl::fused
