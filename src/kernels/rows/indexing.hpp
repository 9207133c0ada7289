// Work that picks elements by index, and products of many small matrices.
#pragma once

#include "kernels/rows/group.hpp"

namespace hl::rows {

/// Pairs a `whole` of [outer, length, inner] with the `picked` of [outer, picks, inner] that `indices` name.
struct Picking {
  i64 length, picks, inner;
  const float* indices;

  [[nodiscard]] HL_FUNCTION bool is_index(float index) const {
    return math::is_index(index, static_cast<float>(length));
  }
};

/// A row is one picked element. What is not an index gives NaN.
struct Gather : Picking {
  Floats whole, picked;

  HL_FUNCTION void operator()(i64 at, const Group& /*group*/) const {
    const float index = indices[at];
    picked.set(at, is_index(index)
                       ? whole[(at / inner / picks * length + static_cast<i64>(index)) * inner + at % inner]
                       : math::not_a_number());
  }
};

/// A row is one element of the whole, which adds up those that pick it and so needs no atomics.
struct Scatter : Picking {
  Floats whole, picked;

  HL_FUNCTION void operator()(i64 at, const Group& /*group*/) const {
    const auto own = static_cast<float>(at / inner % length);
    float total = 0.0F;
    for (i64 pick = 0; pick < picks; ++pick) {
      const i64 from = (at / inner / length * picks + pick) * inner + at % inner;
      total += indices[from] == own ? picked[from] : is_index(indices[from]) ? 0.0F : math::not_a_number();
    }
    whole.set(at, total);
  }
};

/// A row is one of the result's, which is [count, m, width].
struct BatchedProduct {
  struct Matrices {
    Floats elements;
    i64 outer_stride,
        inner_stride;  ///< Along the axis that the result keeps, and along the one that is summed.
  };
  i64 m, k;
  Matrices a, b;
  Floats result;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const i64 left = row / m * m * k + row % m * a.outer_stride;
    group.for_columns(row, [&](i64 column, i64 at) {
      const i64 right = row / m * k * group.width + column * b.outer_stride;
      float total = 0.0F;
      for (i64 i = 0; i < k; ++i)
        total += a.elements[left + i * a.inner_stride] * b.elements[right + i * b.inner_stride];
      result.set(at, total);
    });
  }
};

}  // namespace hl::rows
