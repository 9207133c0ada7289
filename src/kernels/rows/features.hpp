// The work of noise, Dropout, Embedding and FourierFeatures.
#pragma once

#include <cstdint>

#include "kernels/rows/fixed_point_sum.hpp"
#include "math/random.hpp"
#include "math/row_functions.hpp"

namespace hl::rows {

struct NoiseSource {
  math::u64 seed;
  const std::int64_t* step;

  [[nodiscard]] HL_FUNCTION math::StepNoise now() const { return {seed, step == nullptr ? 0 : *step}; }
};

struct UniformNoise {
  NoiseSource source;
  float* values;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const math::StepNoise noise = source.now();
    group.for_columns(row, [&](i64 column, i64 at) { values[at] = noise.at(row, column); });
  }
};

/// By Box and Muller's transform.
struct NormalNoise {
  NoiseSource source;
  float* values;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const math::StepNoise noise = source.now();
    group.for_columns(row, [&](i64 column, i64 at) {
      values[at] = sqrtf(-2.0F * math::elementary::logf(1.0F - noise.at(row, 2 * column))) *
                   math::sine_of_turns(noise.at(row, 2 * column + 1));
    });
  }
};

/// The mask is kept for the way back, by which time the step may have been counted.
struct Dropout {
  math::Dropout dropout;
  NoiseSource source;
  bool draws;
  math::u8* kept;
  Floats from, to;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const math::StepNoise noise = draws ? source.now() : math::StepNoise(0, 0);
    group.for_columns(row, [&](i64 column, i64 at) {
      if (draws) kept[at] = dropout.keeps(noise, row, column) ? 1 : 0;
      to.set(at, dropout.apply(from[at], kept[at] != 0));
    });
  }
};

/// A categorical column, and where its vectors go.
struct Categories {
  const float* codes;
  i64 code_stride;
  i64 count;
  Floats vectors;
  i64 vector_stride;

  /// Negative for what is not one.
  [[nodiscard]] HL_FUNCTION i64 category(i64 row) const {
    const float code = codes[row * code_stride];
    return math::is_index(code, static_cast<float>(count)) ? static_cast<i64>(code) : -1;
  }
};

/// What is not a category becomes NaN.
struct LookUp {
  Categories column;
  const float* table;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const i64 category = column.category(row);
    group.for_columns(category, [&](i64 i, i64 at) {
      column.vectors.set(row * column.vector_stride + i, category >= 0 ? table[at] : math::not_a_number());
    });
  }
};

/// The terms of a table's gradient, which is one part. The threads share each vector.
struct CategoryTerms {
  Categories column;
  i64 width;

  [[nodiscard]] HL_FUNCTION Range elements(int /*part*/) const { return {0, column.count * width}; }

  template <class Take>
  HL_FUNCTION void for_each(int /*part*/, Range rows, const Group& group, Take take) const {
    for (i64 row = rows.begin; row < rows.end; ++row) {
      const i64 category = column.category(row);
      if (category < 0) continue;
      Group{width, group.lane, group.lanes}.for_columns(
          category, [&](i64 i, i64 at) { take(at, column.vectors[row * column.vector_stride + i]); });
    }
  }
};

struct FourierForward {
  math::Fourier fourier;
  Floats x, y;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    group.for_columns(row, [&](i64 column, i64 at) {
      y.set(at,
            fourier.feature(static_cast<i32>(column), [&](i32 i) { return x[row * fourier.inputs + i]; }));
    });
  }
};

struct FourierBackward {
  math::Fourier fourier;
  Floats x, dy, dx;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    group.for_columns(row, [&](i64 input, i64 at) {
      float total = 0.0F;
      for (i32 f = 0; f < fourier.count; ++f) {
        const float turns = fourier.turns(f, [&](i32 i) { return x[row * fourier.inputs + i]; });
        const i64 sine = 2 * row * fourier.count + f;
        total += fourier.frequencies[i64{f} * fourier.inputs + input] *
                 (dy[sine] * math::sine_of_turns(turns, /*cosine=*/true) -
                  dy[sine + fourier.count] * math::sine_of_turns(turns));
      }
      dx.set(at, math::kTurn * total);
    });
  }
};

}  // namespace hl::rows
