// One of a model's inputs as a function of one stored cell. A table is kept as its cells, which take far less
// memory than its bins and categories, and is expanded as each batch is gathered.
#pragma once

#include "math/scalar.hpp"

namespace hl::math {

struct alignas(16) ExpandedFeature {
  enum Kind : i32 {
    Clamped,   ///< clamp((x - shift) * scale, low, high)
    Sine,      ///< high * sin(2 pi (x - shift) * scale)
    Within,    ///< scale if low <= x < high, and otherwise 0
    LookedUp,  ///< scale * table[first + x]
  };
  i32 column;
  Kind kind;
  i32 first;
  float fill;  ///< For a cell that is NaN.
  float shift, scale, low, high;

  [[nodiscard]] HL_FUNCTION float of(float x, const float* table) const {
    if (!is_finite(x)) return fill;
    const float scaled = (x - shift) * scale;
    if (kind == Clamped) return smaller(larger(scaled, low), high);
    if (kind == Within) return x >= low && x < high ? scale : 0.0F;
    return kind == Sine ? high * sine_of_turns(scaled) : scale * table[first + static_cast<i32>(x)];
  }
};

struct Expansion {
  const ExpandedFeature* features;  ///< Null if the stored columns are the inputs.
  const float* table;
};

}  // namespace hl::math
