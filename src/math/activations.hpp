// Activations. `derivative` receives the input x and the output y. A NaN must pass through `value`, or a
// diverged model would go on reporting a finite loss. Kernels that keep only y need kDerivativeFromOutput.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

struct ReLU {
  static constexpr const char* kName = "ReLU";
  static constexpr bool kDerivativeFromOutput = true;
  HL_FUNCTION static float value(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
    return x;
#else
    return x < 0.0F ? 0.0F : x;
#endif
  }
  HL_FUNCTION static float derivative(float /*x*/, float y) { return y > 0.0F ? 1.0F : 0.0F; }
};

struct Sigmoid {
  static constexpr const char* kName = "Sigmoid";
  static constexpr bool kDerivativeFromOutput = true;
  HL_FUNCTION static float value(float x) { return reciprocal(1.0F + exponential(-x)); }
  HL_FUNCTION static float derivative(float /*x*/, float y) { return y * (1.0F - y); }
};

struct Tanh {
  static constexpr const char* kName = "Tanh";
  static constexpr bool kDerivativeFromOutput = true;
  HL_FUNCTION static float value(float x) { return tanhf(x); }
  HL_FUNCTION static float derivative(float /*x*/, float y) { return 1.0F - y * y; }
};

struct LeakyReLU {
  static constexpr const char* kName = "LeakyReLU";
  static constexpr bool kDerivativeFromOutput = true;
  float slope;
  [[nodiscard]] HL_FUNCTION float value(float x) const { return x > 0.0F ? x : slope * x; }
  [[nodiscard]] HL_FUNCTION float derivative(float /*x*/, float y) const { return y > 0.0F ? 1.0F : slope; }
};

struct ELU {
  static constexpr const char* kName = "ELU";
  static constexpr bool kDerivativeFromOutput = true;
  float alpha;
  [[nodiscard]] HL_FUNCTION float value(float x) const { return x > 0.0F ? x : alpha * expm1f(x); }
  [[nodiscard]] HL_FUNCTION float derivative(float /*x*/, float y) const {
    return y > 0.0F ? 1.0F : y + alpha;
  }
};

struct GELU {
  static constexpr const char* kName = "GELU";
  static constexpr bool kDerivativeFromOutput = false;
  HL_FUNCTION static float normal_below(float x) { return 0.5F + 0.5F * erff(0.70710678F * x); }
  HL_FUNCTION static float value(float x) { return x * normal_below(x); }
  HL_FUNCTION static float derivative(float x, float /*y*/) {
    return normal_below(x) + 0.39894228F * x * exponential(-0.5F * x * x);
  }
};

/// Written with (1 + tanh(u)) / 2 = sigmoid(2u).
struct GELUTanh {
  static constexpr const char* kName = "GELUTanh";
  static constexpr bool kDerivativeFromOutput = false;
  static constexpr float kLinear = 1.59576912F;
  static constexpr float kCubic = kLinear * 0.044715F;
  HL_FUNCTION static float gate(float x) { return Sigmoid::value(x * (kLinear + kCubic * x * x)); }
  HL_FUNCTION static float value(float x) { return x * gate(x); }
  HL_FUNCTION static float derivative(float x, float /*y*/) {
    const float open = gate(x);
    return open + open * (1.0F - open) * x * (kLinear + 3.0F * kCubic * smaller(x * x, 1e4F));
  }
};

struct SiLU {
  static constexpr const char* kName = "SiLU";
  static constexpr bool kDerivativeFromOutput = false;
  HL_FUNCTION static float value(float x) { return x * Sigmoid::value(x); }
  HL_FUNCTION static float derivative(float x, float /*y*/) {
    const float open = Sigmoid::value(x);
    return open + open * (1.0F - open) * x;
  }
};

struct Softplus {
  static constexpr const char* kName = "Softplus";
  static constexpr bool kDerivativeFromOutput = false;
  float beta;
  [[nodiscard]] HL_FUNCTION float value(float x) const {
    return larger(x, 0.0F) + log1pf(exponential(-fabsf(beta * x))) * reciprocal(beta);
  }
  [[nodiscard]] HL_FUNCTION float derivative(float x, float /*y*/) const { return Sigmoid::value(beta * x); }
};

struct Mish {
  static constexpr const char* kName = "Mish";
  static constexpr bool kDerivativeFromOutput = false;
  /// tanh(softplus(x)), with one exponential.
  HL_FUNCTION static float gate(float x) {
    const float e = exponential(smaller(x, 20.0F));
    return e * (e + 2.0F) * reciprocal(e * (e + 2.0F) + 2.0F);
  }
  HL_FUNCTION static float value(float x) { return x * gate(x); }
  HL_FUNCTION static float derivative(float x, float /*y*/) {
    const float open = gate(x);
    return open + smaller(x, 20.0F) * (1.0F - open * open) * Sigmoid::value(x);
  }
};

struct Sine {
  static constexpr const char* kName = "Sine";
  static constexpr bool kDerivativeFromOutput = false;
  float frequency;
  [[nodiscard]] HL_FUNCTION float value(float x) const { return sine_of_turns(x * (frequency / kTurn)); }
  [[nodiscard]] HL_FUNCTION float derivative(float x, float /*y*/) const {
    return frequency * sine_of_turns(x * (frequency / kTurn), /*cosine=*/true);
  }
};

/// An activation as an elementwise operation.
template <class Activation>
struct Activate {
  Activation activation;
  HL_FUNCTION float operator()(float x) const { return activation.value(x); }
};

}  // namespace hl::math
