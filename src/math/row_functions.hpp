// Functions in which each element depends on two numbers gathered from its whole row.
//
// Forward, a kernel combines `tally(x)` over the row, turns that into the row's `stats`, and takes `value` of
// each element. Backward, it adds up RowSums of the gradient g and the value y, and takes `derivative`. It
// may first subtract `pivot(any element)` from the row, which changes nothing but the rounding.
#pragma once

#include "math/losses.hpp"

namespace hl::math {

struct RowSums {
  float first;
  float second;

  HL_FUNCTION static RowSums none() { return {}; }
  HL_FUNCTION static RowSums combine(RowSums a, RowSums b) {
    return {a.first + b.first, a.second + b.second};
  }
  HL_FUNCTION static RowSums of_gradient(float g, float y) { return {g, g * y}; }
};

struct RowStats {
  float shift;
  float scale;
};

/// LayerNorm or RMSNorm, before the gain and the bias.
struct Normalize {
  static constexpr const char* kName = "Normalize";
  using Tally = RowSums;
  float eps;
  float centres;  ///< 1 or 0.

  [[nodiscard]] HL_FUNCTION float pivot(float x) const { return centres * x; }
  HL_FUNCTION static Tally tally(float x) { return {x, x * x}; }
  [[nodiscard]] HL_FUNCTION RowStats stats(Tally row, float width) const {
    const float mean = centres * row.first / width;
    const float variance = larger(row.second / width - mean * mean, 0.0F);
    // Squares that overflow must not pass for a row of zeros.
    return {mean, 1.0F / sqrtf(variance + eps) + variance * 0.0F};
  }
  HL_FUNCTION static float value(RowStats row, float x) { return (x - row.shift) * row.scale; }
  [[nodiscard]] HL_FUNCTION float derivative(RowStats row, RowSums sums, float width, float y,
                                             float g) const {
    return row.scale * (g - (centres * sums.first + y * sums.second) / width);
  }
};

struct Softmax {
  static constexpr const char* kName = "Softmax";
  using Tally = SoftmaxSum;

  HL_FUNCTION static float pivot(float /*x*/) { return 0.0F; }
  HL_FUNCTION static Tally tally(float x) { return {x, 1.0F}; }
  HL_FUNCTION static RowStats stats(Tally row, float /*width*/) { return {row.max, row.sum}; }
  HL_FUNCTION static float value(RowStats row, float x) { return Tally{row.shift, row.scale}.probability(x); }
  HL_FUNCTION static float derivative(RowStats /*row*/, RowSums sums, float /*width*/, float y, float g) {
    return y * (g - sums.second);
  }
};

struct LogSoftmax : Softmax {
  static constexpr const char* kName = "LogSoftmax";

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): it shares only the tally.
  HL_FUNCTION static float value(RowStats row, float x) {
    return -CrossEntropy::value({row.shift, row.scale}, x);
  }
  HL_FUNCTION static float derivative(RowStats /*row*/, RowSums sums, float /*width*/, float y, float g) {
    return g - exponential(y) * sums.first;
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)
};

/// Feature `column` of 2 * `count`: the sines of the input's angles, then their cosines.
struct Fourier {
  const float* frequencies;  ///< [count, inputs], in turns.
  i32 count;
  i32 inputs;

  template <class InputAt>
  [[nodiscard]] HL_FUNCTION float turns(i32 frequency, InputAt input_at) const {
    float total = 0.0F;
    for (i32 i = 0; i < inputs; ++i)
      total = fmaf(frequencies[i64{frequency} * inputs + i], input_at(i), total);
    return total;
  }
  template <class InputAt>
  [[nodiscard]] HL_FUNCTION float feature(i32 column, InputAt input_at) const {
    return sine_of_turns(turns(column < count ? column : column - count, input_at), column >= count);
  }
};

}  // namespace hl::math
