// Reading the batch from the data set, and reporting its loss.
#pragma once

#include "kernels/fused/tile.cuh"

namespace hl::fused {

constexpr int kLayers = kNetwork.layers;
constexpr int kInputs = kNetwork.widths[0];
constexpr int kOutputs = kNetwork.widths[kLayers];

template <int kIndex, class First, class... Rest>
HL_DEVICE auto type_at(TypeList<First, Rest...> /*types*/) {
  if constexpr (kIndex == 0) {
    return First{};
  } else {
    return type_at<kIndex - 1>(TypeList<Rest...>{});
  }
}
/// The activation that makes a hidden level.
template <int kLevel>
using ActivationOf = decltype(type_at<kLevel - 1>(Activations{}));

/// The position of the step that this launch belongs to.
HL_DEVICE math::Position position_of(const Arguments& arguments) {
  const math::Position& origin = arguments.state->origin;
  return arguments.batching.advanced(
      {load_fresh(&origin.step), load_fresh(&origin.epoch), load_fresh(&origin.batch)}, arguments.step);
}

/// The rows of this step's batch.
class Batch {
 public:
  /// A lone batch has no use for the position, which may not have been written yet.
  HL_DEVICE explicit Batch(const Arguments& arguments)
      : batching_(arguments.batching),
        at_(batching_.batches_per_epoch == 0 ? math::Position{} : position_of(arguments)),
        rows_(batching_.rows_in_batch(at_)) {}

  [[nodiscard]] HL_DEVICE i64 rows() const { return rows_; }
  /// The row of the data set, or -1 past the end of the batch.
  [[nodiscard]] HL_DEVICE i64 source_row(i64 row) const {
    return row < rows_ ? batching_.source_row(at_, row) : -1;
  }
  /// Turns the derivative of a loss term into that of the batch's mean loss.
  [[nodiscard]] HL_DEVICE float gradient_scale() const {
    return 1.0F / (static_cast<float>(rows_) * (Loss::kTakesLabels ? 1 : kOutputs));
  }

 private:
  const math::Batching& batching_;
  math::Position at_;
  i64 rows_;
};

/// The feature that a position in a tile stands for, at every level but the last. They are permuted so that a
/// lane's four are neighbours in the data set and in a row of weights, and move in one access.
HL_DEVICE int feature_at(int position) { return (position & 6) << 1 | (position & 8) >> 2 | (position & 1); }

/// A lane's four elements of one row and input tile. They stay as they were loaded until they are rounded:
/// even unpacking them would wait for each load in turn.
class RawInputs {
 public:
  /// Zeros past the end of the row, and for row -1.
  HL_DEVICE void load(const Matrix& inputs, i64 row, int tile) {
    const Input* data = static_cast<const Input*>(inputs.data) + row * inputs.row_stride;
    const int first = tile * kTile + feature_at(lane_column());
    words_ = {};
    if constexpr (kAlignedInputs) {
      if (row >= 0 && (kInputs % kTile == 0 || first < kInputs))
        words_ = *reinterpret_cast<const Words*>(data + first);
    } else {
      for (int i = 0; i < 4; ++i) {
        if (row >= 0 && first + i < kInputs) words_.at[i] = bits_of(data[(first + i) * inputs.column_stride]);
      }
    }
  }

  [[nodiscard]] HL_DEVICE Strip rounded(float scale) const {
    const auto value = [&](int i) {
      constexpr int kPerWord = 4 / kWords;
      Input element;
      from_bits(element, words_.at[i / kPerWord] >> (32 / kPerWord * (i % kPerWord)));
      return math::scaled_input(static_cast<float>(math::widen(element)), scale);
    };
    return {{round_pair(value(0), value(1)), round_pair(value(2), value(3))}};
  }

 private:
  static constexpr int kWords = kAlignedInputs ? sizeof(Input) : 4;
  struct alignas(4 * kWords) Words {
    u32 at[kWords];
  };

  HL_DEVICE static u32 bits_of(float x) { return __float_as_uint(x); }
  HL_DEVICE static u32 bits_of(math::Bf16 x) { return x.bits; }
  HL_DEVICE static u32 bits_of(i32 x) { return x; }
  HL_DEVICE static void from_bits(float& to, u32 bits) { to = __uint_as_float(bits); }
  HL_DEVICE static void from_bits(math::Bf16& to, u32 bits) { to.bits = static_cast<math::u16>(bits); }
  template <class Integer>
  HL_DEVICE static void from_bits(Integer& to, u32 bits) {
    to = static_cast<Integer>(bits);
  }

  Words words_;
};

/// Zero past the end of the row, and for row -1. A label is column 0.
HL_DEVICE Target load_target(const Matrix& targets, i64 row, int column) {
  if (row < 0 || column >= kOutputs) return {};
  return static_cast<const Target*>(targets.data)[row * targets.row_stride + column * targets.column_stride];
}

HL_DEVICE bool is_label(i32 label) { return label >= 0 && label < kOutputs; }

/// Gives every lane the softmax sum over the lanes that differ from it in bits [kFirstMask, kEndMask).
template <int kFirstMask, int kEndMask>
HL_DEVICE math::SoftmaxSum softmax_across_lanes(math::SoftmaxSum own) {
  const float max = across_lanes<kFirstMask, kEndMask>(own.max, [](float a, float b) { return fmaxf(a, b); });
  return {max, sum_across_lanes<kFirstMask, kEndMask>(own.sum * expf(own.max - max))};
}

/// Every warp calls this once, with its lanes' sums of loss terms.
HL_DEVICE void report_loss(const Arguments& arguments, float terms) {
  const float sum = sum_across_lanes<1, kWarp>(terms) * (Loss::kTakesLabels ? 1.0F : 1.0F / kOutputs);
  if (lane() != 0) return;
  arguments.losses[blockIdx.x * (blockDim.x / kWarp) + warp()] = sum;
  if (!math::is_finite(sum)) arguments.state->halted = 1;
}

/// One warp of the updating kernel calls this, to add up those reports and count the step.
HL_DEVICE void record_step(const Arguments& arguments) {
  math::StepState& state = *arguments.state;
  const math::Position at = position_of(arguments);
  wait_for_previous_kernel();
  const bool halted = load_fresh(&state.halted) != 0;
  const double epoch_loss_sum = load_fresh(&state.epoch_loss_sum);
  double sum = 0.0;
  constexpr int kInFlight = 16;
#pragma unroll 1
  for (int first = lane(); first < arguments.loss_count; first += kInFlight * kWarp) {
    float terms[kInFlight]{};
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kWarp < arguments.loss_count)
        terms[i] = load_fresh(arguments.losses + first + i * kWarp);
    }
    for (int i = 0; i < kInFlight; i += 2) sum += static_cast<double>(terms[i]) + terms[i + 1];
  }
  sum = sum_across_lanes<1, kWarp>(sum);
  if (lane() != 0) return;
  if (!halted) return state.record_step(arguments.batching, at, sum, epoch_loss_sum);

  if (load_fresh(reinterpret_cast<const i32*>(&state.fault)) != 0) return;
  const Batch batch(arguments);
  state.record_fault(Loss::kTakesLabels ? batch.rows() : 0, kOutputs, [&](i64 row) {
    return static_cast<i32>(math::widen(load_target(arguments.targets, batch.source_row(row), 0)));
  });
}

}  // namespace hl::fused
