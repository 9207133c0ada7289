// Loss terms. A batch's loss is the mean of its rows' losses.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

/// The normalizer of a softmax, kept as a maximum and a sum so that large logits lose nothing.
struct SoftmaxSum {
  float max;
  float sum;  ///< Of exp(x - max).

  /// The lowest finite maximum, so that logits of -infinity count as probability 0.
  HL_FUNCTION static SoftmaxSum none() { return {-3.402823466e38F, 0.0F}; }

  template <int kCount>
  HL_FUNCTION void add(const float (&logits)[kCount]) {
    float new_max = max;
    for (const float logit : logits) new_max = larger(new_max, logit);
    sum *= exponential(max - new_max);
    for (const float logit : logits) sum += exponential(logit - new_max);
    max = new_max;
  }

  HL_FUNCTION static SoftmaxSum combine(SoftmaxSum a, SoftmaxSum b) {
    const SoftmaxSum high = a.max < b.max ? b : a;
    const SoftmaxSum low = a.max < b.max ? a : b;
    return {high.max, high.sum + low.sum * exponential(low.max - high.max)};
  }

  [[nodiscard]] HL_FUNCTION float probability(float logit) const {
    return exponential(logit - max) * reciprocal(sum);
  }
};

/// A row's loss depends on all its logits and one label.
struct CrossEntropy {
  static constexpr const char* kName = "CrossEntropy";
  static constexpr bool kTakesLabels = true;

  HL_FUNCTION static float value(SoftmaxSum row, float label_logit) {
    return (row.max - label_logit) + logf(row.sum);
  }
  HL_FUNCTION static float derivative(SoftmaxSum row, float logit, bool is_label) {
    return row.probability(logit) - (is_label ? 1.0F : 0.0F);
  }
};

/// A row's loss is the mean of one term an output.
struct MSE {
  static constexpr const char* kName = "MSE";
  static constexpr bool kTakesLabels = false;

  HL_FUNCTION static float value(float output, float target) { return (output - target) * (output - target); }
  HL_FUNCTION static float derivative(float output, float target) { return 2.0F * (output - target); }
};

}  // namespace hl::math
