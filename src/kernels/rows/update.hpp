// The parts of an update that only some recipes have.
#pragma once

#include "kernels/rows/group.hpp"
#include "math/row_functions.hpp"
#include "math/step_state.hpp"

namespace hl::rows {

/// The first stage of the gradient's length: a row is a piece of the flat gradient.
struct SquaredLengths {
  const float* gradients;
  i64 count;
  float* lengths;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    math::RowSums sum{};
    group.for_columns(
        row, [&](i64 /*column*/, i64 at) { sum.first += at < count ? gradients[at] * gradients[at] : 0.0F; });
    sum = group.combine(sum);
    if (group.lane == 0) lengths[row] = sum.first;
  }
};

/// The second, as one row.
struct Clip {
  const float* lengths;
  float longest;
  math::StepState* state;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    math::RowSums sum{};
    group.for_columns(row, [&](i64 /*column*/, i64 at) { sum.first += lengths[at]; });
    sum = group.combine(sum);
    if (group.lane != 0) return;
    float& scale = state->rates.gradient_scale;
    scale *= math::smaller(longest / (scale * sqrtf(sum.first) + 1e-6F), 1.0F);
  }
};

/// Gives tracked parameters their next values, unless the step has a fault.
struct Commit {
  const math::StepState* state;
  const float* next;
  float* values;
  math::Bf16* rounded;  ///< May be null.

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    if (state->fault != math::Fault::None) return;
    group.for_columns(row, [&](i64 /*column*/, i64 at) {
      values[at] = next[at];
      if (rounded != nullptr) math::assign(rounded[at], next[at]);
    });
  }
};

}  // namespace hl::rows
