// Losses, optimizers and schedules, by PyTorch's definitions. A Trainer checks their settings.
#pragma once

#include <concepts>
#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "hotloop/custom.hpp"

namespace hl {

/// Softmax and negative log-likelihood, on logits and class labels; the mean over rows.
struct CrossEntropy {
  double label_smoothing = 0.0;
  /// None, or one for each class. The mean is then weighted by those of the rows' labels.
  std::vector<double> class_weights{};
};

// The rest are means over all elements, with a target for each output.

struct MSE {};
struct L1 {};
struct Huber {
  double delta = 1.0;
};
/// On logits, with targets from 0 to 1.
struct BinaryCrossEntropy {
  double positive_weight = 1.0;
};

/// For a loss that you compute yourself: the targets are its gradient with respect to the model's outputs,
/// which Trainer::forward gives. What is reported as the loss is the mean of their products.
struct GivenGradient {};

class CustomLoss;
namespace detail {
const Function& function_of(const CustomLoss& loss);
}

/// A HOTLOOP_FUNCTION with `float value(float output, float target)` and `derivative` likewise.
class CustomLoss {
 public:
  template <detail::Scalar F>
    requires requires(const F f) { f.value(0.0F, 0.0F); }
  explicit CustomLoss(const F& function) : function_(detail::Function::of(function)) {}

 private:
  friend const detail::Function& detail::function_of(const CustomLoss& loss);
  detail::Function function_;
};

using Loss = std::variant<CrossEntropy, MSE, L1, Huber, BinaryCrossEntropy, GivenGradient, CustomLoss>;

struct SGD {
  double lr = 1e-2;
  double momentum = 0.0;
  double weight_decay = 0.0;  ///< Joins the gradient.
  bool nesterov = false;
};

struct Adam {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.0;  ///< Joins the gradient.
};

struct AdamW {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;  ///< Each step first scales the weights by 1 - rate * weight_decay.
};

struct RMSprop {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0.0;  ///< Joins the gradient.
  double momentum = 0.0;
};

using Optimizer = std::variant<SGD, Adam, AdamW, RMSprop>;

namespace detail {

/// A loss or an optimizer by name, which is how the kernels' lists and the Python module find it.
struct Named {
  const char* name;
  std::vector<std::pair<const char*, std::variant<double*, bool*>>> fields{};
};

inline Named named(MSE& /*own*/) { return {"MSE"}; }
inline Named named(L1& /*own*/) { return {"L1"}; }
inline Named named(Huber& own) { return {"Huber", {{"delta", &own.delta}}}; }
inline Named named(BinaryCrossEntropy& own) {
  return {"BinaryCrossEntropy", {{"positive_weight", &own.positive_weight}}};
}
inline Named named(GivenGradient& /*own*/) { return {"GivenGradient"}; }

inline Named named(SGD& own) {
  return {"SGD",
          {{"lr", &own.lr},
           {"momentum", &own.momentum},
           {"weight_decay", &own.weight_decay},
           {"nesterov", &own.nesterov}}};
}
template <class Either>
  requires std::same_as<Either, Adam> || std::same_as<Either, AdamW>
Named named(Either& own) {
  return {std::same_as<Either, Adam> ? "Adam" : "AdamW",
          {{"lr", &own.lr},
           {"beta1", &own.beta1},
           {"beta2", &own.beta2},
           {"eps", &own.eps},
           {"weight_decay", &own.weight_decay}}};
}
inline Named named(RMSprop& own) {
  return {"RMSprop",
          {{"lr", &own.lr},
           {"alpha", &own.alpha},
           {"eps", &own.eps},
           {"weight_decay", &own.weight_decay},
           {"momentum", &own.momentum}}};
}

}  // namespace detail

// A schedule's `steps` count over the trainer's life. 0 spans each call of `fit` instead, and cannot serve
// `step`. TrainerOptions::warmup combines with any schedule.

/// Keeps the optimizer's rate.
struct Constant {};

/// After t steps the rate is lr * (floor + (1 - floor) * (1 + cos(pi * min(t / steps, 1))) / 2).
struct Cosine {
  std::int64_t steps = 0;
  double floor = 0.0;
};

/// Multiplies the rate by gamma after each `every` steps.
struct StepDecay {
  std::int64_t every = 0;
  double gamma = 0.1;
};

/// Rises from lr / divisor to lr over a fraction `rise` of the steps, then falls to lr / divisor /
/// final_divisor, both along half a cosine. The momentum stays as it is.
struct OneCycle {
  std::int64_t steps = 0;
  double rise = 0.3;
  double divisor = 25.0;
  double final_divisor = 1e4;
};

using Schedule = std::variant<Constant, Cosine, StepDecay, OneCycle>;

}  // namespace hl
