// Everything that a generated program may name.
#pragma once

#include "fused/common/population_plan.hpp"
#include "fused/stage/plan.hpp"
#include "fused/stream/plan.hpp"
#include "math/activations.hpp"
#include "math/losses.hpp"
#include "math/optimizers.hpp"
#include "math/row_functions.hpp"
#include "math/schedules.hpp"

namespace hl::fused {

/// A user's activation. The padding of a tile holds exact zeros, at which it need not be finite, and a NaN
/// there would spread.
template <class Activation>
struct OffZero {
  static constexpr bool kDerivativeFromOutput = false;
  static constexpr float kNudge = 1e-12F;
  Activation activation;

  [[nodiscard]] HL_FUNCTION float value(float x) const { return activation.value(x + kNudge); }
  [[nodiscard]] HL_FUNCTION float derivative(float x, float y) const {
    return activation.derivative(x + kNudge, y);
  }
};

}  // namespace hl::fused
