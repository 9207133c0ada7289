// One layer's parameters in the resident schedule, and their update.
//
// Products read a bf16 copy of the weights in shared memory. The fp32 weights and the optimizer's numbers do
// not fit beside it, so for the length of a launch they lie in the member's workspace, which stays in L2, in
// the order in which the lanes want them.
#pragma once

#include "kernels/fused/parameters.cuh"
#include "kernels/fused/warp_group.cuh"

namespace hl::fused {

template <int kLevel>
using LevelValues = SharedMatrix<kResident.values_at(kLevel), kNetwork.tiles(kLevel)>;
using Ones = SharedMatrix<kResident.ones_at(), 1>;

template <class T, int kAt>
HL_DEVICE T* shared_array() {
  return reinterpret_cast<T*>(shared_memory() + kAt);
}

/// What a step's updates have in common.
struct StepUpdate {
  const Rule& rule;
  const math::Rates& rates;
  float correction;  ///< See weight_correction.
};

template <int kLayer>
class ResidentLayer {
  static constexpr int kDown = kNetwork.tiles(kLayer + 1);
  static constexpr int kAcross = kNetwork.tiles(kLayer);
  static constexpr int kWidth = kResident.patch_width(kLayer);
  static constexpr int kTurns = kResident.turns(kLayer, kWidth);

 public:
  using Weights = SharedMatrix<kResident.weights_at(kLayer), kAcross>;
  /// A warp's new weights, on their way to shared memory.
  using NewWeights = Tile[kTurns][kWidth];

  HL_DEVICE explicit ResidentLayer(const Arguments& arguments)
      : arguments_(arguments), warp_(uniform_warp()) {}

  /// In fp32, by position in the tiles.
  HL_DEVICE static float* biases() { return shared_array<float, kResident.biases_at(kLayer)>(); }

  /// Fetches the parameters from the model's flat buffers.
  HL_DEVICE void move_in() const {
    for_each_tile([&](int row, int column, const ParameterTile& tile) {
      TileSums numbers[kNumbers];
      for (int n = 0; n < kNumbers; ++n) numbers[n] = tile.load(flat(n));
      for (int n = 0; n < kNumbers; ++n) home(row, column)[n].store(numbers[n]);
      Weights::store(row, column, numbers[0].rounded());
    });
    for (int position = threadIdx.x; position < kDown * kTile; position += blockDim.x)
      biases()[position] = has_bias(position) ? flat(0)[bias_offset(position)] : 0.0F;
  }

  HL_DEVICE void move_out() const {
    for_each_tile([&](int row, int column, const ParameterTile& tile) {
      TileSums numbers[kNumbers];
      for (int n = 0; n < kNumbers; ++n) numbers[n] = home(row, column)[n].fresh();
      for (int n = 0; n < kNumbers; ++n) tile.store(flat(n), numbers[n]);
    });
  }

  /// Forms the gradient from the whole batch's inputs and deltas, and applies the optimizer. The backward
  /// pass still needs the old weights of any layer but the first, so those wait in `held` for `renew`.
  HL_DEVICE void learn(const StepUpdate& update, NewWeights& held) const {
    for_each_patch([&](int turn, int row, int column) {
      if (kBiasLearns && column == 0) learn_bias(update, row);
      if constexpr (kWeightsLearn) learn_weights(update, row, column, held[turn]);
    });
  }

  HL_DEVICE void renew(const NewWeights& held) const {
    for_each_patch([&](int turn, int row, int column) {
#pragma unroll
      for (int c = 0; c < kWidth; ++c) {
        if (kWeightsLearn && exists(row, column + c)) Weights::store(row, column + c, held[turn][c]);
      }
    });
  }

 private:
  static constexpr int kNumbers = 1 + kSlots;  ///< For each parameter: itself, then its slots.
  static constexpr int kDepth = kResident.rows() / kTile;
  static constexpr int kInputWidth = kNetwork.widths[kLayer];
  static constexpr int kOutputWidth = kNetwork.widths[kLayer + 1];
  static constexpr i64 kBiasOffset = kNetwork.bias_offset[kLayer];
  static constexpr bool kIsLast = kLayer + 1 == kLayers;
  static constexpr bool kWeightsLearn = (kNetwork.frozen_weights >> kLayer) % 2 == 0;
  static constexpr bool kBiasLearns = kBiasOffset >= 0 && (kNetwork.frozen_biases >> kLayer) % 2 == 0;

  [[nodiscard]] HL_DEVICE float* flat(int number) const {
    return number == 0 ? arguments_.weights : arguments_.slots + (number - 1) * arguments_.parameter_count;
  }
  [[nodiscard]] HL_DEVICE StoredSums* home(int row, int column) const {
    constexpr int kFirst = kResident.tiles_below(kLayer);
    auto* first = static_cast<StoredSums*>(arguments_.workspace);
    __builtin_assume(__isGlobal(first));
    return first + (kFirst + row * kAcross + column) * kNumbers;
  }

  HL_DEVICE static int output_of(int position) {
    return kIsLast ? position : position / kTile * kTile + feature_at(position % kTile);
  }
  HL_DEVICE static bool has_bias(int position) {
    return kBiasOffset >= 0 && output_of(position) < kOutputWidth;
  }
  HL_DEVICE static i64 bias_offset(int position) { return kBiasOffset + output_of(position); }
  /// A patch may reach past the matrix. What the product makes there is never used.
  HL_DEVICE static bool exists(int row, int column) {
    return (kDown % kGroupWarps == 0 || row < kDown) && (kAcross % kWidth == 0 || column < kAcross);
  }

  template <class Body>
  HL_DEVICE void for_each_tile(Body body) const {
    constexpr int kMovers = kAllQuads ? ResidentPlan::kWarps : kTileWarps;
#pragma unroll 1
    for (int tile = warp_; warp_ < kMovers && tile < kDown * kAcross; tile += kMovers) {
      body(tile / kAcross, tile % kAcross,
           ParameterTile(LayerView::of<kLayer>(), tile / kAcross, 1 + tile % kAcross));
    }
  }

  /// Calls `body(turn, row, column)` with the first of this warp's tiles in each of its group's patches.
  template <class Body>
  HL_DEVICE void for_each_patch(Body body) const {
    constexpr int kPatches = kResident.patches(kLayer, kWidth);
    constexpr int kPatchesAcross = ceil_div(kAcross, kWidth);
#pragma unroll(kLayer == 0 ? 1 : kTurns)
    for (int turn = 0; turn < kTurns; ++turn) {
      const int patch = turn * ResidentPlan::kGroups + warp_ / kGroupWarps;
      if (kPatches % ResidentPlan::kGroups == 0 || patch < kPatches)
        body(turn, patch / kPatchesAcross * kGroupWarps + warp_ % kGroupWarps,
             patch % kPatchesAcross * kWidth);
    }
  }

  HL_DEVICE static GroupOperand<true> deltas(int row) {
    return LevelValues<kLayer + 1>::columns_from(row / kGroupWarps * kGroupWarps);
  }

  /// Every column of a product with ones is the gradient, so two lanes of each four take a row each.
  HL_DEVICE void learn_bias(const StepUpdate& update, int row) const {
    const int position = row * kTile + lane_row() + 8 * (lane() % 2);
    const bool owns = lane() % 4 < 2 && has_bias(position);
    float numbers[kNumbers];
    for (int n = 0; n < kNumbers; ++n) numbers[n] = owns ? load_fresh(flat(n) + bias_offset(position)) : 0.0F;
    GroupOperand<false> ones = Ones::rows_from(0);
    ones.advance = 0;
    TileSums sums[1]{};
    add_group_product<kDepth>(sums, deltas(row), ones);
    if (!owns) return;
    update_parameter(update.rule, update.rates,
                     update.correction * (lane() % 2 == 0 ? sums[0][0] : sums[0][2]), numbers[0],
                     [&](int slot) -> float& { return numbers[1 + slot]; });
    for (int n = 0; n < kNumbers; ++n) flat(n)[bias_offset(position)] = numbers[n];
    biases()[position] = numbers[0];
  }

  HL_DEVICE void learn_weights(const StepUpdate& update, int row, int column, Tile (&held)[kWidth]) const {
    // As many tiles as the registers can hold are on their way from L2 at any time.
    constexpr int kInFlight = math::smaller(kWidth, kNumbers <= 3 ? 2 : 1);
    const Rule rule = update.rule;
    const math::Rates rates = update.rates;
    const bool has_row = !kIsLast || row * kTile + lane_row() < kOutputWidth;
    TileSums numbers[kWidth][kNumbers]{};
    StoredSums* const stored = home(row, column);
    const auto request = [&](int c) {
      if (!has_row || !exists(row, column + c)) return;
      for (int n = 0; n < kNumbers; ++n) numbers[c][n] = stored[c * kNumbers + n].fresh();
    };
#pragma unroll
    for (int c = 0; c < kInFlight; ++c) request(c);
    TileSums gradient[kWidth]{};
    add_group_product<kDepth>(gradient, deltas(row), LevelValues<kLayer>::columns_from(column));

#pragma unroll
    for (int c = 0; c < kWidth; ++c) {
      if (!exists(row, column + c)) continue;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        // An activation need not leave the padding at zero, and its weights must stay there.
        const bool is_input =
            kInputWidth % kTile == 0 || (column + c) * kTile + feature_at(TileSums::column(i)) < kInputWidth;
        update_parameter(rule, rates, is_input ? update.correction * gradient[c][i] : 0.0F, numbers[c][0][i],
                         [&](int slot) -> float& { return numbers[c][1 + slot][i]; });
      }
      if (has_row) {
        for (int n = 0; n < kNumbers; ++n) stored[c * kNumbers + n].store(numbers[c][n]);
      }
      if constexpr (kLayer == 0) {
        Weights::store(row, column + c, numbers[c][0].rounded());
      } else {
        held[c] = numbers[c][0].rounded();
      }
      if (c + kInFlight < kWidth) request(c + kInFlight);
    }
  }

  const Arguments& arguments_;
  int warp_;
};

}  // namespace hl::fused
