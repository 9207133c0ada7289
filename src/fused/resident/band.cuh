// A band of 64 rows on its way up and down the layers, in the resident schedule. One group of warps takes it,
// and each warp reads and writes only its own 16 rows.
#pragma once

#include "fused/common/inputs.cuh"
#include "fused/common/tile_loss.cuh"
#include "fused/resident/layer.cuh"

namespace hl::fused {

/// The batch's rows in the data set; -1 past its end.
HL_DEVICE i64* source_rows() { return shared_array<i64, kResident.source_rows_at()>(); }

template <class Function>
constexpr bool kIsReLU = false;
template <>
constexpr bool kIsReLU<math::ReLU> = true;

/// A warp's rows of one level, as the first operand of products. A narrow level is read only once for all.
template <int kLevel, int kMostKept = 8>
class OwnRows {
 public:
  HL_DEVICE explicit OwnRows(int row) : row_(row) {
    __syncwarp();
#pragma unroll
    for (int k = 0; kIsKept && k < kDepth; ++k) kept_[k] = LevelValues<kLevel>::load(row, k);
  }

  template <int kCount, bool kTurned>
  HL_DEVICE void add_product(TileSums (&sums)[kCount], GroupOperand<kTurned> weights) const {
    add_group_product<kDepth, kMostKept>(
        sums, [&](int k) { return kIsKept ? kept_[k] : LevelValues<kLevel>::load(row_, k); }, weights);
  }

 private:
  static constexpr int kDepth = kNetwork.tiles(kLevel);
  static constexpr bool kIsKept = kDepth <= kMostKept;

  int row_;
  Tile kept_[kDepth];
};

class Band {
 public:
  /// `warp` is uniform_warp(), and `step` counts over the member's life.
  HL_DEVICE Band(const Arguments& arguments, int band, int warp, i64 step)
      : arguments_(arguments), own_(band * kGroupWarps + warp % kGroupWarps), step_(step) {}

  /// Leaves the values of every level in shared memory, and the delta of the last.
  HL_DEVICE void forward(TileLoss<1>& loss) const {
    loss.request_targets(own_ * kTile, [&](int /*s*/, int half) { return source_row(half); });
    gather();
    static_for<1, kLayers>([&]<int kLevel>(Index<kLevel>) {
      multiply<kLevel>([&](int tile, TileSums sums) {
        operate<kLevel>(tile, sums);
        LevelValues<kLevel>::store(own_, tile, sums.rounded());
      });
    });
    TileLoss<1>::Outputs outputs;
    multiply<kLayers>([&](int tile, const TileSums& sums) { outputs[tile][0] = sums; });
    loss.differentiate(outputs);
    for (int tile = 0; tile < kOutputTiles; ++tile)
      LevelValues<kLayers>::store(own_, tile, outputs[tile][0].rounded());
  }

  /// Replaces a hidden level's values by their delta.
  template <int kLevel>
  HL_DEVICE void backward() const {
    const OwnRows<kLevel + 1, is_gate<kLevel>() ? 8 : 4> above(own_);
    for_each_stretch<kNetwork.tiles(kLevel)>([&]<int kCount>(int first, Index<kCount>) {
      TileSums deltas[kCount]{};
      above.add_product(deltas, ResidentLayer<kLevel>::Weights::columns_from(first));
      if constexpr (is_gate<kLevel>()) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) pass_gate<kLevel>(first + i, deltas[i]);
      } else {
        // There is no room to keep the slopes, so the forward product is done again.
        TileSums sums[kCount];
        multiply<kLevel>(OwnRows<kLevel - 1, 4>(own_), first, sums);
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
          const TileSums slopes = operate<kLevel>(first + i, sums[i]);
          for (int e = 0; e < 8; ++e) deltas[i][e] *= slopes[e];
          LevelValues<kLevel>::store(own_, first + i, deltas[i].rounded());
        }
      }
    });
  }

 private:
  /// Of this lane's row in the top or bottom half of its tiles.
  [[nodiscard]] HL_DEVICE i64 source_row(int half) const {
    return source_rows()[own_ * kTile + 8 * half + lane_row()];
  }

  /// Fills level 0.
  HL_DEVICE void gather() const {
    const i64 rows[2] = {source_row(0), source_row(1)};
    constexpr int kTiles = kNetwork.tiles(0);
    constexpr int kInFlight = math::smaller(kTiles, kNetwork.fourier_inputs > 0 ? 1 : kExpandsInputs ? 2 : 6);
#pragma unroll 1
    for (int first = 0; first < kTiles; first += kInFlight) {
      RawInputs raw[kInFlight][2];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        for (int half = 0; half < 2 && first + i < kTiles; ++half)
          raw[i][half].load(arguments_, {.source = rows[half]}, first + i);
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (first + i >= kTiles) break;
        TileSums values;
        for (int e = 0; e < 8; ++e) values[e] = raw[i][e % 4 / 2].value(arguments_, e % 2 + e / 4 * 2);
        operate<0>(first + i, values);
        LevelValues<0>::store(own_, first + i, values.rounded());
      }
    }
  }

  /// A level's tiles from `first` on, before its operations.
  template <int kLevel, class Rows, int kCount>
  HL_DEVICE static void multiply(const Rows& below, int first, TileSums (&sums)[kCount]) {
    using Layer = ResidentLayer<kLevel - 1>;
#pragma unroll
    for (int i = 0; i < 2 * kCount; ++i) {
      const auto bias =
          *reinterpret_cast<const float2*>(Layer::biases() + first * kTile + 8 * i + lane_column());
      sums[i / 2].half[i % 2] = {{bias.x, bias.y, bias.x, bias.y}};
    }
    below.add_product(sums, Layer::Weights::rows_from(first));
  }

  /// Calls `epilogue(tile, sums)` on all of a level.
  template <int kLevel, class Epilogue>
  HL_DEVICE void multiply(Epilogue epilogue) const {
    const OwnRows<kLevel - 1> below(own_);
    for_each_stretch<kNetwork.tiles(kLevel)>([&]<int kCount>(int first, Index<kCount>) {
      TileSums sums[kCount];
      multiply<kLevel>(below, first, sums);
#pragma unroll
      for (int i = 0; i < kCount; ++i) epilogue(first + i, sums[i]);
    });
  }

  /// Applies a level's activations and Dropouts, and gives the slopes of them all together.
  template <int kLevel>
  HL_DEVICE TileSums operate(int tile, TileSums& values) const {
    TileSums slopes;
    for (int i = 0; i < 8; ++i) slopes[i] = 1.0F;
    static_for<kNetwork.first_op(kLevel), kNetwork.first_op(kLevel + 1)>([&]<int kOp>(Index<kOp>) {
#pragma unroll
      for (int i = 0; i < 8; ++i) operate(function_of<kOp>(arguments_), tile, i, values[i], slopes[i]);
    });
    return slopes;
  }
  template <class Activation>
  HL_DEVICE void operate(const Activation& activation, int /*tile*/, int /*i*/, float& value,
                         float& slope) const {
    const float input = value;
    value = activation.value(input);
    slope *= activation.derivative(input, value);
  }
  HL_DEVICE void operate(const SeededDropout& own, int tile, int i, float& value, float& slope) const {
    const bool kept = own.dropout.keeps(math::StepNoise(own.seed, step_), own_ * kTile + TileSums::row(i),
                                        tile * kTile + feature_at(TileSums::column(i)));
    value = own.dropout.apply(value, kept);
    slope = own.dropout.apply(slope, kept);
  }

  /// Whether a level has a ReLU and at most a Dropout after it. Its slope is then the same wherever its value
  /// is positive, and zero elsewhere.
  template <int kLevel>
  __device__ static constexpr bool is_gate() {
    constexpr int kFirst = kNetwork.first_op(kLevel);
    constexpr int kOps = kNetwork.ops_on(kLevel);
    if constexpr (kOps == 1 || (kOps == 2 && kNetwork.ops[kFirst + 1].kind == Op::Dropout)) {
      return kIsReLU<decltype(type_at<kFirst>(Functions{}))>;
    }
    return false;
  }

  template <int kLevel>
  HL_DEVICE void pass_gate(int tile, TileSums delta) const {
    if constexpr (kNetwork.ops_on(kLevel) == 2) {
      const math::Dropout dropout = function_of<kNetwork.first_op(kLevel) + 1>(arguments_).dropout;
      for (int i = 0; i < 8; ++i) delta[i] *= dropout.scale;
    }
    const Tile values = LevelValues<kLevel>::load(own_, tile);
    Tile result = delta.rounded();
    for (int i = 0; i < 4; ++i) result.at[i] &= positive_mask(values.at[i]);
    LevelValues<kLevel>::store(own_, tile, result);
  }

  const Arguments& arguments_;
  int own_;  ///< This warp's tile of rows.
  i64 step_;
};

}  // namespace hl::fused
