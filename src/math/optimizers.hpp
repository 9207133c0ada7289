// Update rules, by PyTorch's definitions. A rule keeps kSlots numbers for each weight, which start at zero.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

/// What a rule works out once a step, for all weights.
struct Rates {
  float step_size;
  float variance_scale;
};

struct SGD {
  static constexpr const char* kName = "SGD";
  static constexpr int kSlots = 1;

  float lr;
  float momentum;
  float weight_decay;

  [[nodiscard]] HL_FUNCTION Rates rates(float schedule_factor, i64 /*step*/) const {
    return {lr * schedule_factor, 1.0F};
  }

  HL_FUNCTION void update(Rates rates, float gradient, float& weight, float (&slots)[kSlots]) const {
    float& velocity = slots[0];
    velocity = momentum * velocity + (gradient + weight_decay * weight);
    weight -= rates.step_size * velocity;
  }
};

struct Adam {
  static constexpr const char* kName = "Adam";
  static constexpr int kSlots = 2;

  float lr;
  // The betas are held as 1 - beta, which a float represents far better.
  float mean_rate;
  float variance_rate;
  float eps;
  float weight_decay;

  /// `step` counts from 1.
  [[nodiscard]] HL_FUNCTION Rates rates(float schedule_factor, i64 step) const {
    const auto t = static_cast<float>(step);
    const float mean_correction = -expm1f(t * log1pf(-mean_rate));  // 1 - beta1^t
    const float variance_correction = -expm1f(t * log1pf(-variance_rate));
    return {lr * schedule_factor / mean_correction, 1.0F / sqrtf(variance_correction)};
  }

  HL_FUNCTION void update(Rates rates, float gradient, float& weight, float (&slots)[kSlots]) const {
    float& mean = slots[0];
    float& variance = slots[1];
    gradient += weight_decay * weight;
    mean += mean_rate * (gradient - mean);
    variance += variance_rate * (gradient * gradient - variance);
    weight -= rates.step_size * mean / (sqrtf(variance) * rates.variance_scale + eps);
  }
};

}  // namespace hl::math
