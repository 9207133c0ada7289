// The steps that elementwise formulas are made of. Comparisons give 1 or 0.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

enum class Step : u8 {
  Copy,
  Exponential,
  ExponentialMinusOne,
  Logarithm,
  LogOfOnePlus,
  SquareRoot,
  Sine,
  Cosine,
  HyperbolicTangent,
  Logistic,
  ErrorFunction,
  Rectified,
  Magnitude,
  Floor,
  Round,  ///< Halves go to the even neighbour.
  Add,
  Subtract,
  Multiply,
  Divide,
  Power,
  Minimum,  ///< This and the next pass a NaN on.
  Maximum,
  Less,
  LessOrEqual,
  Equal,
  Where,  ///< b where a is not 0, and c elsewhere.
};
constexpr int kSteps = static_cast<int>(Step::Where) + 1;

HL_FUNCTION constexpr int operands_of(Step step) { return step < Step::Add ? 1 : step < Step::Where ? 2 : 3; }

HL_FUNCTION float evaluate(Step step, float a, float b, float c) {
  // clang-format off
  switch (step) {
    case Step::Copy:                return a;
    case Step::Exponential:         return elementary::expf(a);
    case Step::ExponentialMinusOne: return elementary::expm1f(a);
    case Step::Logarithm:           return elementary::logf(a);
    case Step::LogOfOnePlus:        return elementary::log1pf(a);
    case Step::SquareRoot:          return sqrtf(a);
    case Step::Sine:                return sinf(a);
    case Step::Cosine:              return cosf(a);
    case Step::HyperbolicTangent:   return elementary::tanhf(a);
    case Step::Logistic:            return logistic(a);
    case Step::ErrorFunction:       return elementary::erff(a);
    case Step::Rectified:           return rectified(a);
    case Step::Magnitude:           return fabsf(a);
    case Step::Floor:               return floorf(a);
    case Step::Round:               return rintf(a);
    case Step::Add:                 return a + b;
    case Step::Subtract:            return a - b;
    case Step::Multiply:            return a * b;
    case Step::Divide:              return a / b;
    case Step::Power:               return powf(a, b);
    case Step::Minimum:             return a < b || a != a ? a : b;
    case Step::Maximum:             return a > b || a != a ? a : b;
    case Step::Less:                return a < b ? 1.0F : 0.0F;
    case Step::LessOrEqual:         return a <= b ? 1.0F : 0.0F;
    case Step::Equal:               return a == b ? 1.0F : 0.0F;
    case Step::Where:               return a != 0.0F ? b : c;
  }
  // clang-format on
  return not_a_number();
}

}  // namespace hl::math
