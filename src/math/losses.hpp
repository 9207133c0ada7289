// Loss terms. A batch's loss is the sum of its rows' losses over the sum of their weights.
#pragma once

#include "math/activations.hpp"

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

// Where a loss takes labels, a row's loss is the sum of `term` over its logits, whose derivative is `slope`.

struct CrossEntropy {
  static constexpr const char* kName = "CrossEntropy";
  static constexpr bool kTakesLabels = true;

  HL_FUNCTION static float value(SoftmaxSum row, float label_logit) {
    return (row.max - label_logit) + elementary::logf(row.sum);
  }
  HL_FUNCTION static float derivative(SoftmaxSum row, float logit, bool is_label) {
    return row.probability(logit) - (is_label ? 1.0F : 0.0F);
  }

  HL_FUNCTION static float weight(i32 /*label*/) { return 1.0F; }
  HL_FUNCTION static float term(SoftmaxSum row, float logit, i32 column, i32 label) {
    return column == label ? value(row, logit) : 0.0F;
  }
  HL_FUNCTION static float slope(SoftmaxSum row, float logit, i32 column, i32 label) {
    return derivative(row, logit, column == label);
  }
};

/// With label smoothing and class weights.
struct SoftCrossEntropy {
  static constexpr const char* kName = "SoftCrossEntropy";
  static constexpr bool kTakesLabels = true;

  const float* class_weights;
  float total_weight;
  float kept;    ///< The label's share of the target.
  float spread;  ///< What every class gets besides.
  float unused;  ///< Leaves no padding, whose bytes would be undefined.

  [[nodiscard]] HL_FUNCTION float share(i32 column, i32 label) const {
    return class_weights[column] * (spread + (column == label ? kept : 0.0F));
  }
  [[nodiscard]] HL_FUNCTION float weight(i32 label) const { return class_weights[label]; }
  [[nodiscard]] HL_FUNCTION float term(SoftmaxSum row, float logit, i32 column, i32 label) const {
    return column == label || spread > 0.0F ? share(column, label) * CrossEntropy::value(row, logit) : 0.0F;
  }
  [[nodiscard]] HL_FUNCTION float slope(SoftmaxSum row, float logit, i32 column, i32 label) const {
    return (kept * weight(label) + spread * total_weight) * row.probability(logit) - share(column, label);
  }
};

// Otherwise a row's loss is the mean of one `value` an output.

struct MSE {
  static constexpr const char* kName = "MSE";
  static constexpr bool kTakesLabels = false;

  HL_FUNCTION static float value(float output, float target) { return (output - target) * (output - target); }
  HL_FUNCTION static float derivative(float output, float target) { return 2.0F * (output - target); }
};

struct L1 {
  static constexpr const char* kName = "L1";
  static constexpr bool kTakesLabels = false;

  HL_FUNCTION static float value(float output, float target) { return fabsf(output - target); }
  HL_FUNCTION static float derivative(float output, float target) {
    return (output > target ? 1.0F : 0.0F) - (output < target ? 1.0F : 0.0F);
  }
};

struct Huber {
  static constexpr const char* kName = "Huber";
  static constexpr bool kTakesLabels = false;
  static constexpr Setting kSettings[] = {{"delta", Setting::Positive}};
  float delta;

  [[nodiscard]] HL_FUNCTION float value(float output, float target) const {
    const float error = fabsf(output - target);
    return error < delta ? 0.5F * error * error : delta * (error - 0.5F * delta);
  }
  [[nodiscard]] HL_FUNCTION float derivative(float output, float target) const {
    return smaller(larger(output - target, -delta), delta);
  }
};

struct BinaryCrossEntropy {
  static constexpr const char* kName = "BinaryCrossEntropy";
  static constexpr bool kTakesLabels = false;
  static constexpr Setting kSettings[] = {{"positive_weight", Setting::Positive}};
  float positive_weight;

  [[nodiscard]] HL_FUNCTION float value(float logit, float target) const {
    if (target < 0.0F || target > 1.0F) return not_a_number();
    const Softplus softplus{1.0F};
    return positive_weight * target * softplus.value(-logit) + (1.0F - target) * softplus.value(logit);
  }
  [[nodiscard]] HL_FUNCTION float derivative(float logit, float target) const {
    return (1.0F - target) * logistic(logit) - positive_weight * target * logistic(-logit);
  }
};

/// The target is the gradient itself.
struct GivenGradient {
  static constexpr const char* kName = "GivenGradient";
  static constexpr bool kTakesLabels = false;

  HL_FUNCTION static float value(float output, float target) { return output * target; }
  HL_FUNCTION static float derivative(float /*output*/, float target) { return target; }
};

/// The output is the loss itself.
struct Objective {
  static constexpr const char* kName = "Objective";
  static constexpr bool kTakesLabels = false;

  HL_FUNCTION static float value(float output, float /*target*/) { return output; }
  HL_FUNCTION static float derivative(float /*output*/, float /*target*/) { return 1.0F; }
};

using Losses =
    TypeList<CrossEntropy, MSE, SoftCrossEntropy, L1, Huber, BinaryCrossEntropy, GivenGradient, Objective>;

/// Turns the derivative of a term into that of the batch's loss, had each row a weight of 1.
template <class Loss>
HL_FUNCTION float gradient_scale(const Loss& /*loss*/, i64 rows, i64 outputs) {
  return 1.0F / static_cast<float>(Loss::kTakesLabels ? rows : rows * outputs);
}
HL_FUNCTION float gradient_scale(GivenGradient /*loss*/, i64 /*rows*/, i64 /*outputs*/) { return 1.0F; }

/// What corrects that, once the weights have been added up. A batch that weighs nothing has no loss.
HL_FUNCTION float weight_correction(i64 rows, double total_weight) {
  return total_weight == 0.0 ? 0.0F : static_cast<float>(rows) / static_cast<float>(total_weight);
}

}  // namespace hl::math
