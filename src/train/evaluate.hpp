// Passes through the model that train nothing. Rows are checked, and on any device.
#pragma once

#include "train/executor.hpp"

namespace hl {

[[nodiscard]] Tensor outputs_for(const TrainingState& state, AnyExecutor& executor, const Dataset& rows);
[[nodiscard]] Metrics evaluate(const TrainingState& state, AnyExecutor& executor, const Dataset& rows);

/// A forward pass in fp32, whatever the executor, that keeps what a backward pass needs.
class KeptPass {
 public:
  KeptPass(const TrainingState& state, const Dataset& rows, bool training);

  [[nodiscard]] const Tensor& outputs() const { return outputs_; }
  /// Of the loss on the rows, with respect to the outputs.
  [[nodiscard]] Tensor loss_gradient() const;
  [[nodiscard]] Tensor input_gradient(const Tensor& output_gradient) const;

 private:
  const TrainingState& state_;
  Dataset rows_;
  LayerContext context_;
  Tensor inputs_;
  Tensor outputs_;
};

}  // namespace hl
