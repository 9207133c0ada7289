// The work around an update. A row of it is a block of the flat buffers, which has one treatment.
#pragma once

#include "kernels/rows/group.hpp"
#include "math/row_functions.hpp"
#include "math/step_state.hpp"

namespace hl::rows {

/// Some neighbouring parameters, as parts of the flat buffers. They start on a block, and all but the
/// gradients go on to the end of one.
struct FlatParameters {
  const math::StepState* state;
  const math::Treatment* treatments;  ///< One for each block; null if all are elementwise, in group 0.
  i64 count;
  float* gradients;
  /// The gradients are the sums that Collect made. An update then clears them.
  bool collected;
  float* weights;
  float* slots;
  i64 slot_stride;
  float* average;       ///< May be null.
  math::Bf16* rounded;  ///< Receives a copy of the weights; may be null.

  [[nodiscard]] HL_FUNCTION math::Treatment treatment(i64 block) const {
    return treatments != nullptr ? treatments[block] : math::Treatment{math::Treatment::Elementwise, 0};
  }
};

/// Adds a pass's gradients to their sums, and gives tracked parameters their next values, unless the pass has
/// a fault.
struct Collect {
  FlatParameters flat;
  float* sums;

  HL_FUNCTION void operator()(i64 block, const Group& group) const {
    if (flat.state->fault != math::Fault::None) return;
    const math::Treatment treatment = flat.treatment(block);
    const float scale = flat.state->gradient_scale;
    group.for_columns(block, [&](i64 /*column*/, i64 at) {
      if (at >= flat.count) return;
      if (treatment.is_trained()) sums[at] += scale * flat.gradients[at];
      if (treatment.kind == math::Treatment::Tracked) flat.weights[at] = flat.gradients[at];
    });
  }
};

/// The first stage of the gradient's length.
struct SquaredLengths {
  FlatParameters flat;
  float* lengths;

  HL_FUNCTION void operator()(i64 block, const Group& group) const {
    math::RowSums sum{};
    if (flat.treatment(block).is_trained())
      group.for_columns(
          block, [&](i64 /*column*/, i64 at) { sum.first += math::checked_square(flat.gradients[at]); });
    sum = group.combine(sum);
    if (group.lane == 0) lengths[block] = sum.first;
  }
};

// The rest take one element a row.

/// A gradient as the step under way applies it, times a factor.
struct ScaleGradient {
  const math::StepState* state;
  float factor;
  Floats gradient;
  float* scaled;

  HL_FUNCTION void operator()(i64 at, const Group& /*group*/) const {
    scaled[at] = factor * state->gradient_scale * gradient[at];
  }
};

/// Writes a group's rate, its weight decay and the number of the update under way.
struct DescribeUpdate {
  const math::StepState* state;
  float* numbers;

  HL_FUNCTION void operator()(i64 own, const Group& /*group*/) const {
    numbers[3 * own] = state->groups[own].lr * state->rate_factor;
    numbers[3 * own + 1] = state->groups[own].weight_decay;
    numbers[3 * own + 2] = static_cast<float>(state->position.step);
  }
};

/// Gives a tensor its next values, unless the step has a fault.
struct Commit {
  const math::StepState* state;
  const float* next;
  float* values;
  float* average = nullptr;

  HL_FUNCTION void operator()(i64 at, const Group& /*group*/) const {
    if (state->fault != math::Fault::None) return;
    values[at] = next[at];
    if (average != nullptr) average[at] = math::moved_average(state->rates[0], average[at], next[at]);
  }
};

}  // namespace hl::rows
