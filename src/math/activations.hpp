// Activations. They take floats in the kernels, and terms in the graph; scalar.hpp has what they may
// call. A NaN must pass through `value`, or a diverged model would go on reporting a finite loss.
// `derivative` receives the input x and the output y. Kernels that keep only y need kDerivativeFromOutput.
#pragma once

#include "math/settings.hpp"

namespace hl::math {

struct ReLU {
  static constexpr const char* kName = "ReLU";
  static constexpr bool kDerivativeFromOutput = true;
  HL_FUNCTION static auto value(const auto& x) { return rectified(x); }
  HL_FUNCTION static auto derivative(const auto& /*x*/, const auto& y) { return if_positive(y, 1.0F, 0.0F); }
};

struct Sigmoid {
  static constexpr const char* kName = "Sigmoid";
  static constexpr bool kDerivativeFromOutput = true;
  HL_FUNCTION static auto value(const auto& x) { return logistic(x); }
  HL_FUNCTION static auto derivative(const auto& /*x*/, const auto& y) { return y * (1.0F - y); }
};

struct Tanh {
  static constexpr const char* kName = "Tanh";
  static constexpr bool kDerivativeFromOutput = true;
  HL_FUNCTION static auto value(const auto& x) { return hyperbolic_tangent(x); }
  HL_FUNCTION static auto derivative(const auto& /*x*/, const auto& y) { return 1.0F - y * y; }
};

struct LeakyReLU {
  static constexpr const char* kName = "LeakyReLU";
  static constexpr bool kDerivativeFromOutput = true;
  static constexpr Setting kSettings[] = {{"the slope", Setting::NotNegative}};
  float slope;
  [[nodiscard]] HL_FUNCTION auto value(const auto& x) const { return if_positive(x, x, slope * x); }
  [[nodiscard]] HL_FUNCTION auto derivative(const auto& /*x*/, const auto& y) const {
    return if_positive(y, 1.0F, slope);
  }
};

struct ELU {
  static constexpr const char* kName = "ELU";
  static constexpr bool kDerivativeFromOutput = true;
  static constexpr Setting kSettings[] = {{"alpha", Setting::Positive}};
  float alpha;
  [[nodiscard]] HL_FUNCTION auto value(const auto& x) const {
    return if_positive(x, x, alpha * exponential_minus_one(x));
  }
  [[nodiscard]] HL_FUNCTION auto derivative(const auto& /*x*/, const auto& y) const {
    return if_positive(y, 1.0F, y + alpha);
  }
};

struct GELU {
  static constexpr const char* kName = "GELU";
  static constexpr bool kDerivativeFromOutput = false;
  HL_FUNCTION static auto normal_below(const auto& x) {
    return 0.5F + 0.5F * error_function(0.70710678F * x);
  }
  HL_FUNCTION static auto value(const auto& x) { return x * normal_below(x); }
  HL_FUNCTION static auto derivative(const auto& x, const auto& /*y*/) {
    return normal_below(x) + 0.39894228F * x * exponential(-0.5F * x * x);
  }
};

/// Written with (1 + tanh(u)) / 2 = sigmoid(2u).
struct GELUTanh {
  static constexpr const char* kName = "GELUTanh";
  static constexpr bool kDerivativeFromOutput = false;
  static constexpr float kLinear = 1.59576912F;
  static constexpr float kCubic = kLinear * 0.044715F;
  HL_FUNCTION static auto gate(const auto& x) { return logistic(x * (kLinear + kCubic * x * x)); }
  HL_FUNCTION static auto value(const auto& x) { return x * gate(x); }
  HL_FUNCTION static auto derivative(const auto& x, const auto& /*y*/) {
    const auto open = gate(x);
    return open + open * (1.0F - open) * x * (kLinear + 3.0F * kCubic * at_most(x * x, 1e4F));
  }
};

struct SiLU {
  static constexpr const char* kName = "SiLU";
  static constexpr bool kDerivativeFromOutput = false;
  HL_FUNCTION static auto value(const auto& x) { return x * logistic(x); }
  HL_FUNCTION static auto derivative(const auto& x, const auto& /*y*/) {
    const auto open = logistic(x);
    return open + open * (1.0F - open) * x;
  }
};

struct Softplus {
  static constexpr const char* kName = "Softplus";
  static constexpr bool kDerivativeFromOutput = false;
  static constexpr Setting kSettings[] = {{"beta", Setting::Positive}};
  float beta;
  [[nodiscard]] HL_FUNCTION auto value(const auto& x) const {
    return rectified(x) + log_of_one_plus(exponential(-magnitude(beta * x))) * reciprocal(beta);
  }
  [[nodiscard]] HL_FUNCTION auto derivative(const auto& x, const auto& /*y*/) const {
    return logistic(beta * x);
  }
};

struct Mish {
  static constexpr const char* kName = "Mish";
  static constexpr bool kDerivativeFromOutput = false;
  /// tanh(softplus(x)), with one exponential.
  HL_FUNCTION static auto gate(const auto& x) {
    const auto e = exponential(at_most(x, 20.0F));
    const auto product = e * (e + 2.0F);
    return product * reciprocal(product + 2.0F);
  }
  HL_FUNCTION static auto value(const auto& x) { return x * gate(x); }
  HL_FUNCTION static auto derivative(const auto& x, const auto& /*y*/) {
    const auto open = gate(x);
    return open + at_most(x, 20.0F) * (1.0F - open * open) * logistic(x);
  }
};

struct Sine {
  static constexpr const char* kName = "Sine";
  static constexpr bool kDerivativeFromOutput = false;
  static constexpr Setting kSettings[] = {{"the frequency", Setting::Positive}};
  float frequency;
  [[nodiscard]] HL_FUNCTION auto value(const auto& x) const { return sine_of_turns(x * (frequency / kTurn)); }
  [[nodiscard]] HL_FUNCTION auto derivative(const auto& x, const auto& /*y*/) const {
    return frequency * sine_of_turns(x * (frequency / kTurn), /*cosine=*/true);
  }
};

using Activations = TypeList<ReLU, Sigmoid, Tanh, LeakyReLU, ELU, GELU, GELUTanh, SiLU, Softplus, Mish, Sine>;

/// An activation as an elementwise operation.
template <class Activation>
struct Activate {
  Activation activation;
  HL_FUNCTION float operator()(float x) const { return activation.value(x); }
};

}  // namespace hl::math
