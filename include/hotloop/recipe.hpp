// Losses, optimizers and schedules, by PyTorch's definitions. A Trainer checks their settings.
#pragma once

#include <cstdint>
#include <variant>

namespace hl {

/// Softmax and negative log-likelihood, on logits; the mean over rows.
struct CrossEntropy {};
/// The mean of the squared errors over all elements.
struct MSE {};

using Loss = std::variant<CrossEntropy, MSE>;

struct SGD {
  double lr = 1e-2;
  double momentum = 0.0;
  double weight_decay = 0.0;  ///< Joins the gradient.
};

struct Adam {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.0;  ///< Joins the gradient.
};

using Optimizer = std::variant<SGD, Adam>;

/// Keeps the optimizer's rate.
struct Constant {};

/// After t steps the rate is lr * (floor + (1 - floor) * (1 + cos(pi * min(t / steps, 1))) / 2).
struct Cosine {
  /// Counted over the trainer's life. 0 spans each call of `fit` instead, and cannot serve `step`.
  std::int64_t steps = 0;
  double floor = 0.0;
};

using Schedule = std::variant<Constant, Cosine>;

}  // namespace hl
