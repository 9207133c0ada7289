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

/// An activation as an elementwise operation.
template <class Activation>
struct Activate {
  HL_FUNCTION float operator()(float x) const { return Activation::value(x); }
};

}  // namespace hl::math
