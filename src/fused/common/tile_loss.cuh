// The loss, for schedules in which a warp holds whole rows of outputs: kStack tiles of 16 rows by features.
#pragma once

#include "fused/common/batch.cuh"

namespace hl::fused {

constexpr int kOutputTiles = kNetwork.tiles(kLayers);

HL_DEVICE int output_at(int tile, int i) { return tile * kTile + TileSums::column(i); }
/// False at compile time for elements that are padding in every lane.
HL_DEVICE bool is_output_column(int tile, int i) {
  return tile * kTile + 8 * (i / 4) < kOutputs && output_at(tile, i) < kOutputs;
}

struct NoActivation {
  HL_DEVICE static float value(float x) { return x; }
  HL_DEVICE static float derivative(float /*x*/, float /*y*/) { return 1.0F; }
};

/// These schedules allow one operation on the last level.
template <int kOp = kNetwork.first_op(kLayers)>
HL_DEVICE auto last_activation(const Arguments& arguments) {
  if constexpr (kOp < kNetwork.op_count) {
    return function_of<kOp>(arguments);
  } else {
    return NoActivation{};
  }
}

template <int kStack>
class TileLoss {
 public:
  using Outputs = TileSums[kOutputTiles][kStack];

  HL_DEVICE TileLoss(const Arguments& arguments, const Batch& batch) : arguments_(arguments), batch_(batch) {}

  /// Turns to the batch's rows from `first_row` on. `source_row(s, half)` gives this lane's row of the data
  /// set in the top or bottom half of a tile.
  template <class SourceRow>
  HL_DEVICE void request_targets(i64 first_row, SourceRow source_row) {
    first_row_ = first_row;
#pragma unroll
    for (int s = 0; s < kStack; ++s) {
      const i64 rows[2] = {source_row(s, 0), source_row(s, 1)};
      for (int half = 0; half < 2; ++half)
        row_weights_[s][half] = load_row_weight(arguments_.row_weights, rows[half]);
#pragma unroll
      for (int tile = 0; tile < kTargetTiles; ++tile) {
        for (int i = 0; i < 8; ++i) {
          const int column = is_output_column(tile, i) ? output_at(tile, i) : kOutputs;
          targets_[tile][s][i] =
              load_target(arguments_.targets, rows[i % 4 / 2], Loss::kTakesLabels ? 0 : column);
        }
      }
    }
  }

  /// Replaces the last layer's sums by their delta.
  HL_DEVICE void differentiate(Outputs& outputs) { differentiate(loss_of(arguments_), outputs); }

  // This lane's sums over all its rows so far.
  [[nodiscard]] HL_DEVICE float terms() const { return terms_; }
  [[nodiscard]] HL_DEVICE float total_weight() const { return total_weight_; }

 private:
  static constexpr int kTargetTiles = Loss::kTakesLabels ? 1 : kOutputTiles;

  /// Counts one element's part in the loss, and gives its delta, which is zero for padding.
  HL_DEVICE float account(int tile, int s, int i, float term, float slope, float class_weight) {
    const bool real = is_output_column(tile, i) && first_row_ + s * kTile + TileSums::row(i) < batch_.rows();
    const float weight = row_weights_[s][i % 4 / 2];
    terms_ += real ? weight * term : 0.0F;
    total_weight_ += real && output_at(tile, i) == 0 ? weight * class_weight : 0.0F;
    return real ? batch_.gradient_scale() * weight * slope : 0.0F;
  }

  template <class L>
    requires(!L::kTakesLabels)
  HL_DEVICE void differentiate(const L& loss, Outputs& outputs) {
    const auto activation = last_activation(arguments_);
#pragma unroll
    for (int tile = 0; tile < kOutputTiles; ++tile) {
      for (int s = 0; s < kStack; ++s) {
        for (int i = 0; i < 8; ++i) {
          float& sum = outputs[tile][s][i];
          const float output = activation.value(sum);
          const auto target = static_cast<float>(math::widen(targets_[tile][s][i]));
          sum = account(tile, s, i, loss.value(output, target),
                        loss.derivative(output, target) * activation.derivative(sum, output), 1.0F);
        }
      }
    }
  }

  template <class L>
    requires(L::kTakesLabels)
  HL_DEVICE void differentiate(const L& loss, Outputs& outputs) {
#pragma unroll
    for (int number = 0; number < 2 * kStack; ++number) {
      const int s = number / 2;
      const int first = number % 2 * 2;  // A row's elements are first, first + 1, first + 4 and first + 5.
      const auto element = [&](int j) { return first + j % 2 + j % 4 / 2 * 4; };
      float logits[4 * kOutputTiles];
#pragma unroll
      for (int j = 0; j < 4 * kOutputTiles; ++j)
        logits[j] = is_output_column(j / 4, element(j)) ? outputs[j / 4][s][element(j)] : -math::infinity();
      math::SoftmaxSum softmax = math::SoftmaxSum::none();
      softmax.add(logits);
      softmax = tally_across_lanes<1, 4>(softmax);

      auto label = static_cast<i32>(math::widen(targets_[0][s][first]));
      if (!is_label(label)) {
        terms_ = math::not_a_number();
        label = 0;
      }
#pragma unroll
      for (int j = 0; j < 4 * kOutputTiles; ++j) {
        const i32 column = math::smaller(output_at(j / 4, element(j)), kOutputs - 1);
        outputs[j / 4][s][element(j)] =
            account(j / 4, s, element(j), loss.term(softmax, logits[j], column, label),
                    loss.slope(softmax, logits[j], column, label), loss.weight(label));
      }
    }
  }

  const Arguments& arguments_;
  Batch batch_;
  i64 first_row_ = 0;
  float terms_ = 0.0F;
  float total_weight_ = 0.0F;
  float row_weights_[kStack][2]{};
  Target targets_[kTargetTiles][kStack][8]{};  ///< In the layout of the outputs.
};

}  // namespace hl::fused
