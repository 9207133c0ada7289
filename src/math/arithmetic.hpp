// Elementwise arithmetic. Integers compute as unsigned, so that overflow wraps around.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

struct Identity {
  template <class T>
  HL_FUNCTION T operator()(T x) const {
    return x;
  }
};

struct Add {
  static constexpr const char* kName = "add";
  template <class T>
  HL_FUNCTION static T apply(T a, T b) {
    return a + b;
  }
};

struct Subtract {
  static constexpr const char* kName = "subtract";
  template <class T>
  HL_FUNCTION static T apply(T a, T b) {
    return a - b;
  }
};

struct Multiply {
  static constexpr const char* kName = "multiply";
  template <class T>
  HL_FUNCTION static T apply(T a, T b) {
    return a * b;
  }
};

/// Integers are refused before they get here.
struct Divide {
  static constexpr const char* kName = "divide";
  template <class T>
  HL_FUNCTION static T apply(T a, T b) {
    return a / b;
  }
};

/// An operation on the widened elements of tensors that store T.
template <class Operation, class T>
struct Binary {
  HL_FUNCTION float operator()(float a, float b) const { return Operation::apply(a, b); }
  HL_FUNCTION i32 operator()(i32 a, i32 b) const {
    return static_cast<T>(Operation::apply(static_cast<u32>(a), static_cast<u32>(b)));
  }
};

}  // namespace hl::math
