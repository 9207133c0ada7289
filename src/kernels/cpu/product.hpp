// One thread's share of a matrix product, compiled once for each instruction set.
#pragma once

#include "math/scalar.hpp"

namespace hl::cpu {

using math::i64;

/// The fp32 product c[m, n] = a[m, k] * b[k, n], plus a bias a column, then a ReLU.
struct Product {
  /// A line is a row of a, or a column of b, and holds k terms. One of the strides is 1.
  struct Factor {
    const float* data;
    i64 line_stride;
    i64 term_stride;
  };
  /// Multiples of these rows and columns waste no registers, with any instruction set.
  static constexpr int kRowStep = 6;
  static constexpr int kColumnStep = 64;

  i64 m, n, k;
  Factor a, b;
  const float* bias;  ///< May be null.
  bool relu;
  float* c;
  i64 c_leading;
};

void multiply_baseline(const Product& product);
void multiply_avx2(const Product& product);
void multiply_avx512(const Product& product);

}  // namespace hl::cpu
