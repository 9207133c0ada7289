// The work of the layers that normalize.
#pragma once

#include "kernels/rows/group.hpp"
#include "math/row_functions.hpp"

namespace hl::rows {

/// What the two passes of a row function share.
struct RowMemory {
  const float* gain;  ///< May be null, and so may the bias.
  const float* bias;
  float* values;  ///< Before the gain and the bias.
  math::RowStats* stats;
};

template <class Function>
struct Forward {
  Function function;
  RowMemory memory;
  Floats x, y;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    using Tally = typename Function::Tally;
    const float pivot = function.pivot(x[row * group.width]);
    Tally tally = Tally::none();
    group.for_columns(
        row, [&](i64 /*column*/, i64 at) { tally = Tally::combine(tally, function.tally(x[at] - pivot)); });
    const math::RowStats stats = function.stats(group.combine(tally), static_cast<float>(group.width));
    if (group.lane == 0) memory.stats[row] = stats;
    group.for_columns(row, [&](i64 column, i64 at) {
      float value = memory.values[at] = function.value(stats, x[at] - pivot);
      if (memory.gain != nullptr) value *= memory.gain[column];
      y.set(at, memory.bias != nullptr ? value + memory.bias[column] : value);
    });
  }
};

template <class Function>
struct Backward {
  Function function;
  RowMemory memory;
  Floats dy, dx;    ///< dx may be null.
  float* products;  ///< Their column sums are the gain's gradient. May be null.

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const auto inner = [&](i64 column, i64 at) {
      return memory.gain != nullptr ? dy[at] * memory.gain[column] : dy[at];
    };
    math::RowSums sums{};
    group.for_columns(row, [&](i64 column, i64 at) {
      sums = math::RowSums::combine(sums, math::RowSums::of_gradient(inner(column, at), memory.values[at]));
      if (products != nullptr) products[at] = dy[at] * memory.values[at];
    });
    if (dx.data == nullptr) return;
    sums = group.combine(sums);
    const math::RowStats stats = memory.stats[row];
    group.for_columns(row, [&](i64 column, i64 at) {
      dx.set(at, function.derivative(stats, sums, static_cast<float>(group.width), memory.values[at],
                                     inner(column, at)));
    });
  }
};

// BatchNorm needs sums down the columns, which are left to the reduction kernels between these.

struct Columns {
  const float* mean;
  const float* variance;
  const float* gain;
  float eps;

  [[nodiscard]] HL_FUNCTION float scale(i64 column) const {
    return 1.0F / sqrtf(variance[column] + eps) + variance[column] * 0.0F;
  }
  [[nodiscard]] HL_FUNCTION float normalized(float x, i64 column) const {
    return (x - mean[column]) * scale(column);
  }
};

struct SquaredDeviations {
  const float* mean;
  Floats x;
  float* squares;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    group.for_columns(
        row, [&](i64 column, i64 at) { squares[at] = (x[at] - mean[column]) * (x[at] - mean[column]); });
  }
};

struct BatchNormForward {
  Columns columns;
  const float* bias;
  Floats x, y;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    group.for_columns(row, [&](i64 column, i64 at) {
      y.set(at, columns.normalized(x[at], column) * columns.gain[column] + bias[column]);
    });
  }
};

struct BatchNormProducts {
  Columns columns;
  Floats x, dy;
  float* products;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    group.for_columns(row,
                      [&](i64 column, i64 at) { products[at] = dy[at] * columns.normalized(x[at], column); });
  }
};

struct BatchNormBackward {
  Columns columns;
  const float* gain_gradient;
  const float* bias_gradient;
  float share;  ///< That a row has in the statistics: 1 / rows in training, else 0.
  Floats x, dy, dx;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    group.for_columns(row, [&](i64 column, i64 at) {
      const float through_stats =
          bias_gradient[column] + columns.normalized(x[at], column) * gain_gradient[column];
      dx.set(at, columns.gain[column] * columns.scale(column) *
                     (share > 0.0F ? dy[at] - share * through_stats : dy[at]));
    });
  }
};

/// next = kept * running + taken * latest.
struct Blend {
  float kept, taken;
  const float* running;
  const float* latest;
  float* next;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    group.for_columns(row,
                      [&](i64 /*column*/, i64 at) { next[at] = kept * running[at] + taken * latest[at]; });
  }
};

}  // namespace hl::rows
