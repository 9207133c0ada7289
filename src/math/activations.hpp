// Activations. `derivative` receives the input x and the output y. A NaN must pass through `value`, or a
// diverged model would go on reporting a finite loss.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

struct ReLU {
  static constexpr const char* kName = "ReLU";
  HL_FUNCTION static float value(float x) { return x < 0.0F ? 0.0F : x; }
  HL_FUNCTION static float derivative(float /*x*/, float y) { return y > 0.0F ? 1.0F : 0.0F; }
};

struct Sigmoid {
  static constexpr const char* kName = "Sigmoid";
  HL_FUNCTION static float value(float x) { return 1.0F / (1.0F + expf(-x)); }
  HL_FUNCTION static float derivative(float /*x*/, float y) { return y * (1.0F - y); }
};

struct Tanh {
  static constexpr const char* kName = "Tanh";
  HL_FUNCTION static float value(float x) { return tanhf(x); }
  HL_FUNCTION static float derivative(float /*x*/, float y) { return 1.0F - y * y; }
};

/// An activation as an elementwise operation.
template <class Activation>
struct Activate {
  HL_FUNCTION float operator()(float x) const { return Activation::value(x); }
};

}  // namespace hl::math
