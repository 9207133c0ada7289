// Any loss, with or without weights.
#pragma once

#include "kernels/rows/group.hpp"
#include "math/row_functions.hpp"

namespace hl::rows {

struct LossTensors {
  i64 rows;
  const float* outputs;
  const void* targets;          ///< i32 [rows] or float [rows, width].
  const float* sample_weights;  ///< May be null.
  float* row_losses;            ///< Weighted. NaN for a label out of range or a negative weight.
  float* row_weights;           ///< May be null, or the same as `sample_weights`.
  Floats gradient;              ///< May be null. See math::gradient_scale.
};

template <class Function>
struct Loss {
  Function loss;
  LossTensors batch;

  HL_FUNCTION void operator()(i64 row, const Group& group) const {
    const float given = batch.sample_weights == nullptr ? 1.0F : batch.sample_weights[row];
    const float scale = given * math::gradient_scale(loss, batch.rows, group.width);
    math::RowSums total{given >= 0.0F ? 0.0F : math::not_a_number(), 0.0F};
    float weight = given;
    if constexpr (Function::kTakesLabels) {
      i32 label = static_cast<const i32*>(batch.targets)[row];
      if (label < 0 || label >= group.width) {
        total.first = math::not_a_number();
        label = 0;
      }
      math::SoftmaxSum softmax = math::SoftmaxSum::none();
      group.for_columns(row, [&](i64 /*column*/, i64 at) { softmax.add({batch.outputs[at]}); });
      softmax = group.combine(softmax);
      group.for_columns(row, [&](i64 column, i64 at) {
        total.first += loss.term(softmax, batch.outputs[at], static_cast<i32>(column), label);
        if (batch.gradient.data == nullptr) return;
        batch.gradient.set(at,
                           scale * loss.slope(softmax, batch.outputs[at], static_cast<i32>(column), label));
      });
      weight *= loss.weight(label);
    } else {
      const auto* targets = static_cast<const float*>(batch.targets);
      group.for_columns(row, [&](i64 /*column*/, i64 at) {
        total.first += loss.value(batch.outputs[at], targets[at]);
        if (batch.gradient.data != nullptr)
          batch.gradient.set(at, scale * loss.derivative(batch.outputs[at], targets[at]));
      });
      total.first /= static_cast<float>(group.width);
    }
    total = group.combine(total);
    if (group.lane != 0) return;
    batch.row_losses[row] = given * total.first;
    if (batch.row_weights != nullptr) batch.row_weights[row] = weight;
  }
};

}  // namespace hl::rows
