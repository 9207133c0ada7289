// One layer's parameters in the resident schedule, and their update.
//
// Products read a bf16 copy of the weights in shared memory. The fp32 weights and the optimizer's numbers do
// not fit beside it, so for the length of a launch they lie in the member's workspace, which stays in L2, in
// the order in which the lanes want them.
#pragma once

#include "fused/common/update.cuh"
#include "fused/common/warp_group.cuh"

namespace hl::fused {

template <int kLevel>
using LevelValues = RowMajorMatrix<kResident.values_at(kLevel), kNetwork.tiles(kLevel)>;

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
  using Weights = RowMajorMatrix<kResident.weights_at(kLayer), kAcross>;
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
    for (int position = warp_ * kWarp + lane(); position < kDown * kTile;
         position += ResidentPlan::kWarps * kWarp)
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
#pragma unroll(kLayer == 0 ? 1 : kTurns)
    for (int turn = 0; (kWeightsLearn || kBiasLearns) && turn < kTurns; ++turn) {
      const Patch patch = patch_in(turn);
      if (patch.exists) learn_patch(update, patch, held[turn]);
    }
  }

  HL_DEVICE void renew(const NewWeights& held) const {
#pragma unroll
    for (int i = 0; kWeightsLearn && i < kTurns * kWidth; ++i) {
      const Patch patch = patch_in(i / kWidth);
      if (patch.has(i % kWidth))
        Weights::store(patch.row, patch.column + i % kWidth, held[i / kWidth][i % kWidth]);
    }
  }

 private:
  static constexpr int kNumbers = 1 + kSlots;  ///< For each parameter: itself, then its slots.
  static constexpr int kDepth = kResident.rows() / kTile;
  static constexpr int kInputWidth = kNetwork.widths[kLayer];
  static constexpr int kOutputWidth = kNetwork.widths[kLayer + 1];
  static constexpr i64 kBiasOffset = kNetwork.bias_offset[kLayer];
  static constexpr bool kIsLast = kLayer + 1 == kLayers;
  static constexpr bool kWeightsLearn = kNetwork.weight_group[kLayer] >= 0;
  static constexpr bool kBiasLearns = kBiasOffset >= 0 && kNetwork.bias_group[kLayer] >= 0;

  [[nodiscard]] HL_DEVICE float* flat(int number) const {
    return number == 0 ? arguments_.weights : arguments_.slots + (number - 1) * arguments_.parameter_count;
  }
  [[nodiscard]] HL_DEVICE StoredSums* home(int row, int column) const {
    constexpr int kFirst = kNetwork.tiles_below(kLayer);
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

  template <class Body>
  HL_DEVICE void for_each_tile(Body body) const {
    constexpr int kMovers = kAllQuads ? ResidentPlan::kWarps : kTileWarps;
#pragma unroll 1
    for (int tile = warp_; warp_ < kMovers && tile < kDown * kAcross; tile += kMovers) {
      body(tile / kAcross, tile % kAcross,
           ParameterTile(LayerView::of<kLayer>(), tile / kAcross, 1 + tile % kAcross));
    }
  }

  /// This warp's row of tiles in its group's patch.
  struct Patch {
    bool exists;
    int row, column;

    /// A patch may reach past the matrix. What the product makes there is never used.
    [[nodiscard]] HL_DEVICE bool has(int tile) const {
      return exists && (kDown % kGroupWarps == 0 || row < kDown) &&
             (kAcross % kWidth == 0 || column + tile < kAcross);
    }
  };
  [[nodiscard]] HL_DEVICE Patch patch_in(int turn) const {
    constexpr int kPatches = kResident.patches(kLayer, kWidth);
    constexpr int kPatchesAcross = ceil_div(kAcross, kWidth);
    const int number = turn * ResidentPlan::kGroups + warp_ / kGroupWarps;
    return {kPatches % ResidentPlan::kGroups == 0 || number < kPatches,
            number / kPatchesAcross * kGroupWarps + warp_ % kGroupWarps, number % kPatchesAcross * kWidth};
  }

  /// Every column of a product with ones is the bias's gradient, so two lanes of each four take a row each.
  class BiasUpdate {
   public:
    HL_DEVICE BiasUpdate(const ResidentLayer& layer, const Patch& patch)
        : position_(patch.row * kTile + lane_row() + 8 * (lane() % 2)),
          owns_(kBiasLearns && patch.column == 0 && lane() % 4 < 2 && has_bias(position_)) {
      for (int n = 0; n < kNumbers; ++n)
        numbers_[n] = owns_ ? load_fresh(layer.flat(n) + bias_offset(position_)) : 0.0F;
    }

    HL_DEVICE void add(const Tile& deltas) {
      if (kBiasLearns) sums_.add_product(deltas, {{kPairOfOnes, kPairOfOnes}});
    }

    HL_DEVICE void apply(const ResidentLayer& layer, const StepUpdate& update) {
      if (!owns_) return;
      update_parameter(update.rule, update.rates,
                       update.correction * (lane() % 2 == 0 ? sums_.at[0] : sums_.at[2]), numbers_[0],
                       [&](int slot) -> float& { return numbers_[1 + slot]; });
      for (int n = 0; n < kNumbers; ++n) layer.flat(n)[bias_offset(position_)] = numbers_[n];
      biases()[position_] = numbers_[0];
    }

   private:
    int position_;
    bool owns_;
    float numbers_[kNumbers];
    StripSums sums_{};
  };

  HL_DEVICE void learn_patch(const StepUpdate& update, const Patch& patch, Tile (&held)[kWidth]) const {
    constexpr int kEarly = 1;                         // Tiles on their way from L2 during the product.
    constexpr int kInFlight = kNumbers <= 3 ? 2 : 1;  // And after it: as many as the registers can hold.
    const bool has_row = !kIsLast || patch.row * kTile + lane_row() < kOutputWidth;
    TileSums numbers[kWidth][kNumbers]{};
    StoredSums* const stored = home(patch.row, patch.column);
    const auto request = [&](int c) {
      if (!kWeightsLearn || c >= kWidth || !has_row || !patch.has(c)) return;
      for (int n = 0; n < kNumbers; ++n) numbers[c][n] = stored[c * kNumbers + n].fresh();
    };
    constexpr int kAhead = kWidth <= 2 ? kInFlight : kEarly;
    for (int c = 0; c < kAhead; ++c) request(c);

    BiasUpdate bias(*this, patch);
    TileSums gradient[kWidth]{};
    const auto deltas = [&](int k) {
      const Tile tile = patch.has(0) ? LevelValues<kLayer + 1>::load_transposed(k, patch.row) : Tile{};
      bias.add(tile);
      return tile;
    };
    add_group_product<kDepth, kWidth == 1 ? 8 : 4>(gradient, deltas,
                                                   LevelValues<kLayer>::columns_from(patch.column));
    for (int c = kAhead; c < kInFlight; ++c) request(c);
    bias.apply(*this, update);

    const Rule rule = update.rule;
    const math::Rates rates = update.rates;
#pragma unroll
    for (int c = 0; kWeightsLearn && c < kWidth; ++c) {
      if (!patch.has(c)) continue;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        // An activation need not leave the padding at zero, and its weights must stay there.
        const bool is_input = kInputWidth % kTile == 0 ||
                              (patch.column + c) * kTile + feature_at(TileSums::column(i)) < kInputWidth;
        update_parameter(rule, rates, is_input ? update.correction * gradient[c][i] : 0.0F, numbers[c][0][i],
                         [&](int slot) -> float& { return numbers[c][1 + slot][i]; });
      }
      if (has_row) {
        for (int n = 0; n < kNumbers; ++n) stored[c * kNumbers + n].store(numbers[c][n]);
      }
      if constexpr (kLayer == 0) {
        Weights::store(patch.row, patch.column + c, numbers[c][0].rounded());
      } else {
        held[c] = numbers[c][0].rounded();
      }
      request(c + kInFlight);
    }
  }

  const Arguments& arguments_;
  int warp_;
};

}  // namespace hl::fused
