// Finding the batch and its targets, and reporting its loss.
#pragma once

#include "fused/common/launch.cuh"
#include "fused/common/tile.cuh"
#include "math/row_functions.hpp"

namespace hl::fused {

constexpr int kLayers = kNetwork.layers;
constexpr int kInputs = kNetwork.widths[0];
constexpr int kOutputs = kNetwork.widths[kLayers];
constexpr bool kIsStaged = kNetwork.stage.features > 0;
constexpr int kFirstTransposed = kNetwork.first_transposed();
constexpr bool kDrops = kNetwork.drops();

template <int kIndex, class First, class... Rest>
HL_DEVICE auto type_at(TypeList<First, Rest...> /*types*/) {
  if constexpr (kIndex == 0) {
    return First{};
  } else {
    return type_at<kIndex - 1>(TypeList<Rest...>{});
  }
}

template <int kOp>
HL_DEVICE auto function_of(const Arguments& arguments) {
  constexpr int kWord = kNetwork.ops[kOp].setting;
  return from_words<decltype(type_at<kOp>(Functions{}))>(arguments.settings + kWord);
}
HL_DEVICE Loss loss_of(const Arguments& arguments) { return from_words<Loss>(arguments.settings); }

HL_DEVICE math::Position origin_of(const Arguments& arguments) {
  const math::Position& origin = arguments.state->origin;
  return {load_fresh(&origin.step), load_fresh(&origin.epoch), load_fresh(&origin.batch)};
}
/// The position of the step that this launch belongs to.
HL_DEVICE math::Position position_of(const Arguments& arguments) {
  return arguments.batching.advanced(origin_of(arguments), arguments.step);
}

/// The number from which this launch's Dropout masks follow.
HL_DEVICE i64 pass_of(const Arguments& arguments) {
  return kDrops ? load_fresh(&arguments.state->origin_passes) + arguments.step : 0;
}

/// The rows of this step's batch.
class Batch {
 public:
  HL_DEVICE Batch(const math::Batching& batching, math::Position at)
      : batching_(batching), at_(at), rows_(batching.rows_in_batch(at)) {}
  HL_DEVICE Batch(const Arguments& arguments, math::Position origin)
      : Batch(arguments.batching, arguments.batching.advanced(origin, arguments.step)) {}
  HL_DEVICE explicit Batch(const Arguments& arguments) : Batch(arguments, origin(arguments)) {}

  /// A lone batch has no use for the origin, which may not have been written yet.
  HL_DEVICE static math::Position origin(const Arguments& arguments) {
    return arguments.batching.batches_per_epoch == 0 ? math::Position{} : origin_of(arguments);
  }

  [[nodiscard]] HL_DEVICE i64 rows() const { return rows_; }
  /// The row of the data set, or -1 past the end of the batch.
  [[nodiscard]] HL_DEVICE i64 source_row(i64 row) const {
    return row < rows_ ? batching_.source_row(at_, row) : -1;
  }
  [[nodiscard]] HL_DEVICE float gradient_scale() const {
    return math::gradient_scale(Loss{}, rows_, kOutputs);
  }

 private:
  const math::Batching& batching_;
  math::Position at_;
  i64 rows_;
};

/// The feature that a position in a tile stands for, at every level but the last. They are permuted so that a
/// lane's four are neighbours in the data set and in a row of weights, and move in one access.
HL_DEVICE int feature_at(int position) { return (position & 6) << 1 | (position & 8) >> 2 | (position & 1); }

/// Zero past the end of the row, and for row -1. A label is column 0.
HL_DEVICE Target load_target(const Matrix& targets, i64 row, int column) {
  if (row < 0 || column >= kOutputs) return {};
  return static_cast<const Target*>(targets.data)[row * targets.row_stride + column * targets.column_stride];
}

HL_DEVICE bool is_label(i32 label) { return label >= 0 && label < kOutputs; }

/// Zero for row -1, and NaN, which halts the step, if it is negative.
HL_DEVICE float load_row_weight(const Matrix& weights, i64 row) {
  if constexpr (!kHasRowWeights) return 1.0F;
  const float weight = row < 0 ? 0.0F : static_cast<const float*>(weights.data)[row * weights.row_stride];
  return weight >= 0.0F ? weight : math::not_a_number();
}

// These give every lane the combination over the lanes that differ from it in bits [kFirstMask, kEndMask).

template <int kFirstMask, int kEndMask>
HL_DEVICE math::SoftmaxSum tally_across_lanes(math::SoftmaxSum own) {
  const float max = across_lanes<kFirstMask, kEndMask>(own.max, [](float a, float b) { return fmaxf(a, b); });
  return {max, sum_across_lanes<kFirstMask, kEndMask>(own.sum * expf(own.max - max))};
}
template <int kFirstMask, int kEndMask>
HL_DEVICE math::RowSums tally_across_lanes(math::RowSums own) {
  return {sum_across_lanes<kFirstMask, kEndMask>(own.first),
          sum_across_lanes<kFirstMask, kEndMask>(own.second)};
}

/// Every warp calls this once, with its lanes' sums of loss terms and of rows' weights.
HL_DEVICE void report_loss(const Arguments& arguments, float terms, float weights) {
  const float sum = sum_across_lanes<1, kWarp>(terms) * (Loss::kTakesLabels ? 1.0F : 1.0F / kOutputs);
  if constexpr (kWeighsRows) weights = sum_across_lanes<1, kWarp>(weights);
  if (lane() != 0) return;
  float* report = arguments.losses + (blockIdx.x * (blockDim.x / kWarp) + warp());
  *report = sum;
  if constexpr (kWeighsRows) report[arguments.loss_count] = weights;
  if (!math::is_finite(sum)) arguments.state->halted = 1;
}

/// A whole warp calls this.
HL_DEVICE double sum_of_reports(const float* reports, int count) {
  constexpr int kInFlight = 16;
  double sum = 0.0;
#pragma unroll 1
  for (int first = lane(); first < count; first += kInFlight * kWarp) {
    float terms[kInFlight]{};
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kWarp < count) terms[i] = load_fresh(reports + first + i * kWarp);
    }
    for (int i = 0; i < kInFlight; i += 2) sum += static_cast<double>(terms[i]) + terms[i + 1];
  }
  return sum_across_lanes<1, kWarp>(sum);
}

/// The factor on the loss and the gradient that the rows' weights call for. A whole warp calls this.
HL_DEVICE float weight_correction(const Arguments& arguments) {
  if constexpr (!kWeighsRows) return 1.0F;
  return math::weight_correction(
      Batch(arguments).rows(), sum_of_reports(arguments.losses + arguments.loss_count, arguments.loss_count));
}

/// One warp of the kernel after the pass calls this, to add up the reports and count the pass, and the update
/// too if that kernel makes it.
HL_DEVICE void record_pass(const Arguments& arguments, bool updates) {
  math::StepState& state = *arguments.state;
  const math::Position at = position_of(arguments);
  const i64 passes = load_fresh(&state.origin_passes) + arguments.step;
  wait_for_previous_kernel();
  const bool halted = load_fresh(&state.halted) != 0;
  const double epoch_loss_sum = load_fresh(&state.epoch_loss_sum);
  const double sum = sum_of_reports(arguments.losses, arguments.loss_count) * weight_correction(arguments);
  if (lane() != 0) return;
  if (!halted) {
    state.count_pass(arguments.batching, at, sum, passes);
    if (updates) state.count_update(arguments.batching, at, sum, epoch_loss_sum);
    return;
  }

  if (load_fresh(reinterpret_cast<const i32*>(&state.fault)) != 0) return;
  const Batch batch(arguments);
  state.record_fault(Loss::kTakesLabels ? batch.rows() : 0, kOutputs, [&](i64 row) {
    return static_cast<i32>(math::widen(load_target(arguments.targets, batch.source_row(row), 0)));
  });
}

}  // namespace hl::fused
