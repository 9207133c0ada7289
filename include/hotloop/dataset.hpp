// Rows to train on or to evaluate.
#pragma once

#include <cstdint>

#include "hotloop/tensor.hpp"

namespace hl {

struct Dataset {
  /// [rows, features], of any type. Further axes count as features.
  Tensor inputs{};
  /// For CrossEntropy, class labels: [rows] or [rows, 1], int32 or u8.
  /// For MSE, fp32 or bf16 values: [rows, outputs], or [rows] for one output.
  Tensor targets{};
  /// Multiplies the inputs as a batch is gathered, so that pixels can stay one byte each.
  float input_scale = 1.0F;

  [[nodiscard]] std::int64_t rows() const { return inputs.size(0); }
  [[nodiscard]] Dataset to(Device device) const {
    return {inputs.to(device), targets.to(device), input_scale};
  }
};

}  // namespace hl
