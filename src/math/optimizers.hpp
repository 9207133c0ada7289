// Elementwise update rules, by PyTorch's definitions. A rule keeps kSlots numbers for each weight, which
// start at zero. The learning rate and the weight decay are not its own, but those of a parameter's group.
#pragma once

#include "math/settings.hpp"

namespace hl::math {

/// What a rule works out once a step, for all the weights of a group.
struct Rates {
  float step_size;
  float decay;
  float extra = 0.0F;         ///< Whatever else the rule needs.
  float average_rate = 0.0F;  ///< How far the moving average follows the weights.
};

/// For a rule that takes the rate and the decay as they are. `step` counts from 1.
struct PlainRates {
  HL_FUNCTION static Rates rates(float lr, float weight_decay, i64 step) {
    return {lr, weight_decay, static_cast<float>(step)};
  }
};

struct SGD : PlainRates {
  static constexpr const char* kName = "SGD";
  static constexpr int kSlots = 1;
  static constexpr Setting kSettings[] = {{"momentum", Setting::Fraction},
                                          {"nesterov", Setting::NotNegative}};
  float momentum;
  float nesterov;  ///< 1 or 0.

  [[nodiscard]] const char* conflict() const {
    return nesterov > 0.0F && momentum == 0.0F ? "with nesterov, momentum must be above 0, but is 0"
                                               : nullptr;
  }

  HL_FUNCTION void update(Rates rates, float gradient, float& weight, float (&slots)[kSlots]) const {
    float& velocity = slots[0];
    gradient += rates.decay * weight;
    velocity = momentum * velocity + gradient;
    weight -= rates.step_size * (nesterov > 0.0F ? gradient + momentum * velocity : velocity);
  }
};

// With an eps of 0, a weight whose gradient has always been 0 would become 0 / 0.

template <bool kDecoupled>
struct AdaptiveMoments {
  static constexpr const char* kName = kDecoupled ? "AdamW" : "Adam";
  static constexpr int kSlots = 2;
  static constexpr Setting kSettings[] = {
      {"beta1", Setting::Complement}, {"beta2", Setting::Complement}, {"eps", Setting::Positive}};
  float mean_rate;
  float variance_rate;
  float eps;

  /// A decoupled decay becomes the factor that shrinks the weights. `extra` corrects the deviation.
  [[nodiscard]] HL_FUNCTION Rates rates(float lr, float weight_decay, i64 step) const {
    const auto t = static_cast<float>(step);
    const float mean_correction = -expm1f(t * log1pf(-mean_rate));  // 1 - beta1^t
    const float variance_correction = -expm1f(t * log1pf(-variance_rate));
    return {lr / mean_correction, kDecoupled ? 1.0F - lr * weight_decay : weight_decay,
            1.0F / sqrtf(variance_correction)};
  }

  HL_FUNCTION void update(Rates rates, float gradient, float& weight, float (&slots)[kSlots]) const {
    float& mean = slots[0];
    float& variance = slots[1];
    if constexpr (!kDecoupled) gradient += rates.decay * weight;
    mean += mean_rate * (gradient - mean);
    variance += variance_rate * (gradient * gradient - variance);
    weight = (kDecoupled ? weight * rates.decay : weight) -
             rates.step_size * mean / (sqrtf(variance) * rates.extra + eps);
  }
};
using Adam = AdaptiveMoments<false>;
using AdamW = AdaptiveMoments<true>;

struct RMSprop : PlainRates {
  static constexpr const char* kName = "RMSprop";
  static constexpr int kSlots = 2;
  static constexpr Setting kSettings[] = {
      {"alpha", Setting::Complement}, {"eps", Setting::Positive}, {"momentum", Setting::Fraction}};
  float variance_rate;
  float eps;
  float momentum;

  HL_FUNCTION void update(Rates rates, float gradient, float& weight, float (&slots)[kSlots]) const {
    float& velocity = slots[0];
    float& variance = slots[1];
    gradient += rates.decay * weight;
    variance += variance_rate * (gradient * gradient - variance);
    velocity = momentum * velocity + gradient / (sqrtf(variance) + eps);
    weight -= rates.step_size * velocity;
  }
};

using Rules = TypeList<SGD, Adam, AdamW, RMSprop>;

/// A user's struct as a rule.
template <class Function>
struct CustomRule : PlainRates {
  static constexpr int kSlots = larger(Function::kSlots, 1);
  Function function;

  HL_FUNCTION void update(Rates rates, float gradient, float& weight, float (&slots)[kSlots]) const {
    function.update({rates.step_size, rates.decay, rates.extra}, gradient, weight, slots);
  }
};

HL_FUNCTION float moved_average(Rates rates, float average, float weight) {
  return average + rates.average_rate * (weight - average);
}

/// A gradient's part in its squared length. An infinity gives NaN, which tells it from a sum that overflows.
HL_FUNCTION float checked_square(float gradient) { return fmaf(gradient, gradient, gradient * 0.0F); }

/// The factor that brings a gradient down to at most `longest`, unless that is 0.
HL_FUNCTION float clip_factor(float longest, float length) {
  return longest > 0.0F ? smaller(longest / (length + 1e-6F), 1.0F) : 1.0F;
}

}  // namespace hl::math
