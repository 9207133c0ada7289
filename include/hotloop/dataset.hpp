// Rows to train on or to evaluate.
#pragma once

#include <cstdint>
#include <vector>

#include "hotloop/tensor.hpp"

namespace hl {

namespace detail {

/// How a table model's inputs follow from the stored fp32 cells of its rows.
struct Expansion {
  Tensor features{};  ///< A row for each input. Undefined if the stored columns are the inputs.
  Tensor table{};     ///< What some of those look up.

  [[nodiscard]] bool defined() const { return features.defined(); }
  [[nodiscard]] Expansion to(Device device) const {
    return defined() ? Expansion{features.to(device), table.to(device)} : *this;
  }
};

}  // namespace detail

struct Dataset {
  /// [rows, features], of any type. Further axes count as features.
  Tensor inputs{};
  /// For CrossEntropy, class labels: [rows] or [rows, 1], int32 or u8.
  /// Otherwise fp32 or bf16 values: [rows, outputs], or [rows] for one output. BinaryCrossEntropy also takes
  /// integers.
  Tensor targets{};
  /// Multiplies the inputs as a batch is gathered, so that pixels can stay one byte each.
  float input_scale = 1.0F;
  /// None, or [rows] of numbers from 0 up. A batch's loss is then the weighted mean of its rows' losses.
  Tensor weights{};
  /// An Objective's function gets the inputs, then the targets, then these: as many as it takes, of any type.
  std::vector<Tensor> extras{};
  /// For the library's own use.
  detail::Expansion expansion{};

  [[nodiscard]] std::int64_t rows() const { return inputs.size(0); }
  [[nodiscard]] Dataset to(Device device) const {
    const auto moved = [device](const Tensor& tensor) {
      return tensor.defined() ? tensor.to(device) : tensor;
    };
    Dataset result{inputs.to(device), moved(targets), input_scale,
                   moved(weights),    extras,         expansion.to(device)};
    for (Tensor& extra : result.extras) extra = moved(extra);
    return result;
  }
};

}  // namespace hl
