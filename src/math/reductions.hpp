// Reductions: a running state that takes elements in rising order of index, and merges with another.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

template <class T>
struct Sum {
  T total;

  HL_FUNCTION static Sum none() { return {T{}}; }
  template <class Value>
  HL_FUNCTION void add(Value x, i32 /*index*/) {
    total += static_cast<T>(x);
  }
  HL_FUNCTION static Sum combine(Sum a, Sum b) { return {a.total + b.total}; }
};

HL_FUNCTION float lowest(float /*type*/) { return -infinity(); }
HL_FUNCTION i32 lowest(i32 /*type*/) { return -0x7FFFFFFF - 1; }

/// The first of the largest values. NaN is larger than any number.
template <class T>
struct Maximum {
  T value;
  i32 index;

  /// Index 0 is the right answer if no element is above the lowest value.
  HL_FUNCTION static Maximum none() { return {lowest(T{}), 0}; }
  // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
  HL_FUNCTION static bool exceeds(T a, T b) { return !(a <= b) && b == b; }
  HL_FUNCTION void add(T x, i32 at) {
    if (exceeds(x, value)) *this = {x, at};
  }
  HL_FUNCTION static Maximum combine(Maximum a, Maximum b) {
    if (exceeds(a.value, b.value)) return a;
    return exceeds(b.value, a.value) || b.index < a.index ? b : a;
  }
};

}  // namespace hl::math
