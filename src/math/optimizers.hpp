// Update rules, by PyTorch's definitions. A rule keeps kSlots numbers for each weight, which start at zero.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

/// What a rule works out once a step, for all weights.
struct Rates {
  float step_size;
  float variance_scale = 1.0F;
  float shrink = 1.0F;          ///< Decoupled weight decay.
  float gradient_scale = 1.0F;  ///< From the rows' weights, and from clipping.
  float average_rate = 0.0F;    ///< How far the moving average follows the weights.
};

struct SGD {
  static constexpr const char* kName = "SGD";
  static constexpr int kSlots = 1;

  float lr;
  float momentum;
  float weight_decay;
  bool nesterov;

  [[nodiscard]] HL_FUNCTION Rates rates(float schedule_factor, i64 /*step*/) const {
    return {lr * schedule_factor};
  }

  HL_FUNCTION void update(Rates rates, float gradient, float& weight, float (&slots)[kSlots]) const {
    float& velocity = slots[0];
    gradient += weight_decay * weight;
    velocity = momentum * velocity + gradient;
    weight -= rates.step_size * (nesterov ? gradient + momentum * velocity : velocity);
  }
};

/// Also AdamW.
struct Adam {
  static constexpr const char* kName = "Adam";
  static constexpr int kSlots = 2;

  float lr;
  // The betas are held as 1 - beta, which a float represents far better.
  float mean_rate;
  float variance_rate;
  float eps;
  float weight_decay;
  float decoupled_decay;

  /// `step` counts from 1.
  [[nodiscard]] HL_FUNCTION Rates rates(float schedule_factor, i64 step) const {
    const auto t = static_cast<float>(step);
    const float mean_correction = -expm1f(t * log1pf(-mean_rate));  // 1 - beta1^t
    const float variance_correction = -expm1f(t * log1pf(-variance_rate));
    return {lr * schedule_factor / mean_correction, 1.0F / sqrtf(variance_correction),
            1.0F - lr * schedule_factor * decoupled_decay};
  }

  HL_FUNCTION void update(Rates rates, float gradient, float& weight, float (&slots)[kSlots]) const {
    float& mean = slots[0];
    float& variance = slots[1];
    gradient += weight_decay * weight;
    mean += mean_rate * (gradient - mean);
    variance += variance_rate * (gradient * gradient - variance);
    weight = weight * rates.shrink - rates.step_size * mean / (sqrtf(variance) * rates.variance_scale + eps);
  }
};

struct RMSprop {
  static constexpr const char* kName = "RMSprop";
  static constexpr int kSlots = 2;

  float lr;
  float variance_rate;  ///< 1 - alpha.
  float eps;
  float weight_decay;
  float momentum;

  [[nodiscard]] HL_FUNCTION Rates rates(float schedule_factor, i64 /*step*/) const {
    return {lr * schedule_factor};
  }

  HL_FUNCTION void update(Rates rates, float gradient, float& weight, float (&slots)[kSlots]) const {
    float& velocity = slots[0];
    float& variance = slots[1];
    gradient += weight_decay * weight;
    variance += variance_rate * (gradient * gradient - variance);
    velocity = momentum * velocity + gradient / (sqrtf(variance) + eps);
    weight -= rates.step_size * velocity;
  }
};

HL_FUNCTION float moved_average(Rates rates, float average, float weight) {
  return average + rates.average_rate * (weight - average);
}

}  // namespace hl::math
